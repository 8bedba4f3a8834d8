#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <vector>

#include "absl/strings/match.h"
#include "tests/engine/gpu/cuda/hardware/on_gpu.h"
#include "tests/engine/gpu/cuda/support/asserts.h"
#include "tests/engine/gpu/cuda/support/cases.h"
#include "tests/engine/gpu/cuda/support/plain_loops.h"

namespace inferry::gpu::cuda {
namespace {

// A few times what rounding the output, or for TF32 the factors, costs. That of
// f32 is well below what TF32 gives.
double ToleranceOf(const Arithmetic& arithmetic) {
  if (arithmetic.dtype == DType::kBF16) return 8e-3;
  return arithmetic.dtype == DType::kF16 || arithmetic.allows_tf32 ? 2e-3
                                                                   : 5e-5;
}

// Runs `routine` on a stream and operands of its own, directly and then from a
// recording.
void ExpectAnswer(Device& device, const Routine& routine,
                  const Arithmetic& arithmetic, const Operands& operands) {
  ASSERT_VALUE(const auto stream, device.NewStream());
  std::vector<Memory> memories;
  std::vector<Address> addresses(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].empty()) continue;
    const std::vector<std::byte> bytes = Encode(operands[i], arithmetic.dtype);
    // No better aligned than the spec promises.
    const size_t offset = arithmetic.alignment;
    ASSERT_VALUE(memories.emplace_back(),
                 device.Allocate(offset + bytes.size()));
    addresses[i] = {memories.back().get(), offset};
    ASSERT_SUCCEEDS(stream->Upload(bytes.data(), addresses[i], bytes.size()));
    ASSERT_SUCCEEDS(stream->Finish());
  }
  // A workspace holds whatever the step before has left.
  const std::vector<std::byte> litter(routine.workspace_bytes() + 1,
                                      std::byte{0xff});
  ASSERT_VALUE(const Memory workspace, device.Allocate(litter.size()));

  const auto expect_from = [&](absl::FunctionRef<absl::Status()> enqueue) {
    const std::vector<std::byte> blank =
        Encode(std::vector(operands.back().size(), NAN), arithmetic.dtype);
    std::vector<std::byte> output(blank.size());
    ASSERT_SUCCEEDS(
        stream->Upload(blank.data(), addresses.back(), blank.size()));
    ASSERT_SUCCEEDS(
        stream->Upload(litter.data(), {workspace.get()}, litter.size()));
    ASSERT_SUCCEEDS(enqueue());
    ASSERT_SUCCEEDS(
        stream->Download(addresses.back(), output.data(), output.size()));
    ASSERT_SUCCEEDS(stream->Finish());
    EXPECT_LT(Distance(Decode(output, arithmetic.dtype), operands.back()),
              ToleranceOf(arithmetic));
  };
  const auto run = [&] {
    return routine.Enqueue(*stream, addresses, {workspace.get()});
  };
  ASSERT_NO_FATAL_FAILURE(expect_from(run));
  ASSERT_VALUE(const auto recording, stream->Record(run));
  ASSERT_NE(recording, nullptr);
  SCOPED_TRACE("recorded");
  expect_from([&] { return recording->Enqueue(*stream); });
}

template <typename Spec>
class RoutineTest : public OnGpu,
                    public ::testing::WithParamInterface<Case<Spec>> {
 protected:
  void ExpectFastestAgrees() {
    ASSERT_VALUE(const int fastest, device->Tune(this->GetParam().spec));
    ExpectAgrees(std::max(fastest, 0));
  }

  void ExpectAgrees(int candidate) {
    const Case<Spec>& test = this->GetParam();
    ASSERT_VALUE(const auto routine, device->Plan(test.spec, candidate));
    if (!routine) {
      // Before Ampere there is no bf16, and no fused attention.
      const bool may_decline =
          absl::StrContains(device->info().compiler, "sm_7") &&
          (test.spec.arithmetic.dtype == DType::kBF16 ||
           std::is_same_v<Spec, AttentionSpec>);
      EXPECT_TRUE(may_decline || test.support != Support::kRequired)
          << "it is declined";
      return;
    }
    EXPECT_NE(test.support, Support::kRefused);
    const Operands operands = Solve(test.spec);
    const auto check = [&] {
      ExpectAnswer(*device, *routine, test.spec.arithmetic, operands);
    };
    // Two streams share a routine.
    auto other = std::async(std::launch::async, check);
    check();
    other.get();
  }
};

using ProductTest = RoutineTest<ProductSpec>;
TEST_P(ProductTest, FirstChoiceAgrees) { ExpectAgrees(0); }
TEST_P(ProductTest, FastestAgrees) { ExpectFastestAgrees(); }
INSTANTIATE_TEST_SUITE_P(, ProductTest, ::testing::ValuesIn(ProductCases()),
                         ::testing::PrintToStringParamName());

using ConvolutionTest = RoutineTest<ConvolutionSpec>;
TEST_P(ConvolutionTest, FirstChoiceAgrees) { ExpectAgrees(0); }
TEST_P(ConvolutionTest, FastestAgrees) { ExpectFastestAgrees(); }
INSTANTIATE_TEST_SUITE_P(, ConvolutionTest,
                         ::testing::ValuesIn(ConvolutionCases()),
                         ::testing::PrintToStringParamName());

using AttentionTest = RoutineTest<AttentionSpec>;
TEST_P(AttentionTest, Agrees) { ExpectAgrees(0); }
INSTANTIATE_TEST_SUITE_P(, AttentionTest, ::testing::ValuesIn(AttentionCases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace inferry::gpu::cuda
