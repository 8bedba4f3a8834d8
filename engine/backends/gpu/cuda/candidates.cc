#include "engine/backends/gpu/cuda/candidates.h"

#include <utility>

#include "engine/backends/gpu/cuda/attention_graph.h"
#include "engine/backends/gpu/cuda/convolution_graph.h"
#include "engine/backends/gpu/cuda/cudnn_engines.h"
#include "engine/backends/gpu/cuda/product.h"

namespace inferry::gpu::cuda {
namespace {

constexpr int kMostProducts = 32;

absl::StatusOr<Candidates> ProductsFor(cublasLtHandle_t cublas,
                                       const ProductSpec& spec) {
  ASSIGN_OR_RETURN(auto found, FindProducts(cublas, spec, kMostProducts));
  const auto routines = std::make_shared<decltype(found)>(std::move(found));
  return Candidates{routines->size(),
                    [routines](size_t place) -> Device::Planned {
                      return std::move((*routines)[place]);
                    },
                    OperandBytesOf(spec)};
}

}  // namespace

absl::StatusOr<Candidates> CandidateFinder::Find(const RoutineSpec& spec,
                                                 bool last_resort) {
  if (const auto* product = std::get_if<ProductSpec>(&spec))
    return last_resort ? Candidates() : ProductsFor(cublas_, *product);
  if (const auto* attention = std::get_if<AttentionSpec>(&spec))
    return FindAttention(*attention, last_resort);
  ASSIGN_OR_RETURN(OperationGraph graph,
                   GraphOf(std::get<ConvolutionSpec>(spec)));
  RETURN_IF_ERROR(graph.Finish(cudnn_));
  return EnginesOf(std::make_shared<const OperationGraph>(std::move(graph)),
                   last_resort, {});
}

absl::StatusOr<Candidates> CandidateFinder::FindAttention(
    const AttentionSpec& spec, bool last_resort) {
  ASSIGN_OR_RETURN(OperationGraph made, GraphOf(spec));
  RETURN_IF_ERROR(made.Finish(cudnn_, /*sizes_vary=*/true));
  const auto graph = std::make_shared<const OperationGraph>(std::move(made));
  CompiledKernels& kernels =
      kernels_[{spec.arithmetic, spec.heads, spec.depth, spec.value_depth,
                spec.mask.has_value()}];
  if (kernels.cache == nullptr) {
    ASSIGN_OR_RETURN(kernels.cache,
                     Describe(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR,
                              {{CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH,
                                ViewOf(graph->descriptor())}}));
    kernels.first_graph = graph;
  }
  return EnginesOf(graph, last_resort, ViewOf(kernels.cache));
}

absl::StatusOr<Candidates> CandidateFinder::EnginesOf(
    std::shared_ptr<const OperationGraph> graph, bool last_resort,
    DescriptorView kernels) const {
  ASSIGN_OR_RETURN(
      auto found,
      FindEngines(
          *graph,
          {last_resort, /*may_compile=*/kernels.handle != nullptr, device_}));
  const auto engines = std::make_shared<decltype(found)>(std::move(found));
  Candidates candidates = {.count = engines->size(),
                           .operand_bytes = graph->operand_bytes()};
  candidates.make = [graph = std::move(graph), engines, kernels,
                     device = device_](size_t place) {
    return PlanEngine(graph, std::move((*engines)[place]), device, kernels);
  };
  return candidates;
}

}  // namespace inferry::gpu::cuda
