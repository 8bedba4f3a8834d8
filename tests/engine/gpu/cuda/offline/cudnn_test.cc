// cuDNN plans for a device that it is only told about. That proves the graphs
// well formed and matched by its engines, though none of them runs.

#include <gmock/gmock.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "engine/backends/gpu/cuda/attention_graph.h"
#include "engine/backends/gpu/cuda/convolution_graph.h"
#include "engine/backends/gpu/cuda/cudnn_engines.h"
#include "tests/engine/gpu/cuda/support/asserts.h"
#include "tests/engine/gpu/cuda/support/cases.h"
#include "tests/engine/gpu/cuda/support/described_gpu.h"
#include "tests/engine/gpu/cuda/support/plain_loops.h"

namespace inferry::gpu::cuda {
namespace {

struct Offer {
  Descriptor gpu;
  std::shared_ptr<const OperationGraph> graph;
  std::vector<Descriptor> engines;
};

// Every engine that the planner could try, or Unimplemented if there is none.
template <typename Spec>
absl::StatusOr<Offer> OfferFor(const Spec& spec, int capability) {
  Offer offer;
  ASSIGN_OR_RETURN(offer.gpu, DescribeGpu(capability));
  ASSIGN_OR_RETURN(OperationGraph graph, GraphOf(spec));
  RETURN_IF_ERROR(graph.Finish(/*handle=*/nullptr));
  offer.graph = std::make_shared<const OperationGraph>(std::move(graph));
  for (const bool last_resort : {false, true}) {
    ASSIGN_OR_RETURN(
        auto engines,
        FindEngines(*offer.graph,
                    {last_resort, std::is_same_v<Spec, AttentionSpec>,
                     ViewOf(offer.gpu)}));
    std::ranges::move(engines, std::back_inserter(offer.engines));
  }
  if (offer.engines.empty()) return Unsupported("no engine");
  return offer;
}

absl::Status PlanFirst(Offer& offer) {
  return PlanEngine(offer.graph, std::move(offer.engines.front()),
                    ViewOf(offer.gpu))
      .status();
}

// The graph has the operands of the spec, and insists on each of them.
template <typename Spec>
void ExpectOperands(const Spec& spec, const OperationGraph& graph) {
  Operands operands = Solve(spec);
  std::vector<void*> pointers;
  for (size_t i = 0; i < operands.size(); ++i) {
    EXPECT_EQ(graph.operand_bytes()[i],
              Encode(operands[i], spec.arithmetic.dtype).size());
    pointers.push_back(operands[i].data());
  }
  ASSERT_SUCCEEDS(graph.Bind(pointers, /*workspace=*/nullptr).status());
  pointers.back() = nullptr;
  EXPECT_FALSE(graph.Bind(pointers, /*workspace=*/nullptr).ok());
}

template <typename Spec>
void ExpectSupport(const Case<Spec>& test, int capability) {
  SCOPED_TRACE(absl::StrCat("sm_", capability));
  absl::StatusOr<Offer> offer = OfferFor(test.spec, capability);
  if (test.support != Support::kRequired &&
      absl::IsUnimplemented(offer.status()))
    return;
  ASSERT_SUCCEEDS(offer.status());
  ASSERT_NE(test.support, Support::kRefused);
  if (capability == kHopper) ExpectOperands(test.spec, *offer->graph);
  // Attention takes seconds to compile, so one test below does that.
  if (std::is_same_v<Spec, ConvolutionSpec>) {
    ASSERT_SUCCEEDS(PlanFirst(*offer));
  }
}

using ConvolutionTest = ::testing::TestWithParam<Case<ConvolutionSpec>>;
TEST_P(ConvolutionTest, HasAPlan) {
  for (const int capability : {kAmpere, kHopper})
    ExpectSupport(GetParam(), capability);
}
INSTANTIATE_TEST_SUITE_P(, ConvolutionTest,
                         ::testing::ValuesIn(ConvolutionCases()),
                         ::testing::PrintToStringParamName());

using AttentionTest = ::testing::TestWithParam<Case<AttentionSpec>>;
TEST_P(AttentionTest, HasAnEngine) {
  for (const int capability : {kAmpere, kHopper})
    ExpectSupport(GetParam(), capability);
}
INSTANTIATE_TEST_SUITE_P(, AttentionTest, ::testing::ValuesIn(AttentionCases()),
                         ::testing::PrintToStringParamName());

template <typename Spec>
Spec Named(const std::vector<Case<Spec>>& cases, const std::string& name) {
  return cases
      .at(std::ranges::find(cases, name, &Case<Spec>::name) - cases.begin())
      .spec;
}

// The last step of planning, which the stub refuses, loads the compiled kernel.
TEST(Attention, CompilesItsKernel) {
  for (const auto& [name, capability] :
       {std::pair("f16_vit", kHopper),
        std::pair("bf16_padding_mask", kAmpere)}) {
    ASSERT_VALUE(Offer offer,
                 OfferFor(Named(AttentionCases(), name), capability));
    const absl::Status status = PlanFirst(offer);
    EXPECT_TRUE(status.ok() || absl::StrContains(status.message(), "LoadData"))
        << status;
  }
}

absl::StatusOr<int> CountEngines(const char* name,
                                 cudnnBackendNumericalNote_t note) {
  ASSIGN_OR_RETURN(const Offer offer,
                   OfferFor(Named(ConvolutionCases(), name), kHopper));
  int count = 0;
  for (const Descriptor& configuration : offer.engines) {
    ASSIGN_OR_RETURN(const auto engine,
                     DescriptorsOf(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                   CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
    ASSIGN_OR_RETURN(const auto notes,
                     ValuesOf<cudnnBackendNumericalNote_t>(
                         engine.at(0), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                         CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    count += std::ranges::count(notes, note);
  }
  return count;
}

TEST(Convolution, UsesTensorCoresUnlessItIsExact) {
  for (const char* name : {"f32_3x3", "f32_3x3_fused", "tf32_3x3_fused",
                           "f16_3x3_fused", "bf16_3x3_fused"}) {
    ASSERT_VALUE(const int count,
                 CountEngines(name, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    EXPECT_EQ(count == 0, absl::StartsWith(name, "f32")) << name;
  }
}

// For three channels, cuDNN offers an engine that does not.
TEST(Convolution, SumsHalvesInF32) {
  ASSERT_VALUE(const int count,
               CountEngines("f16_stem",
                            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
  EXPECT_EQ(count, 0);
}

TEST(Attention, DeclinesABatchBeyondItsGrid) {
  AttentionSpec spec = Named(AttentionCases(), "f16_vit");
  spec.batch = 1 << 16;
  EXPECT_TRUE(absl::IsUnimplemented(GraphOf(spec).status()));
}

TEST(Convolution, DeclinesAnOutputOfAnotherSize) {
  ConvolutionSpec spec = Named(ConvolutionCases(), "f16_3x3");
  ++spec.axes[0].output;
  EXPECT_EQ(OfferFor(spec, kHopper).status().code(),
            absl::StatusCode::kUnimplemented);
}

}  // namespace
}  // namespace inferry::gpu::cuda
