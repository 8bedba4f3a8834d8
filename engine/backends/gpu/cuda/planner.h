// Chooses a library's routine for a spec, by timing the first few that its
// heuristics offer. Thread-safe: it plans one spec at a time, so that trials do
// not disturb one another. It must outlive its routines.

#ifndef ENGINE_BACKENDS_GPU_CUDA_PLANNER_H_
#define ENGINE_BACKENDS_GPU_CUDA_PLANNER_H_

#include <memory>
#include <mutex>

#include "engine/backends/gpu/cuda/operation_graph.h"
#include "engine/backends/gpu/cuda/stream.h"
#include "engine/backends/gpu/cuda/trial.h"

namespace inferry::gpu::cuda {

class Planner {
 public:
  // Reads INFERRY_CUDA_CANDIDATES. `lanes` must outlive it.
  static absl::StatusOr<std::unique_ptr<Planner>> Make(LanePool& lanes);
  ~Planner() { stream_->context().Enter().IgnoreError(); }

  // As Device::Plan.
  template <typename Spec>
  Device::Planned Plan(const Spec& spec) {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(stream_->context().Enter());
    auto winner = CatchExceptions([&] { return Choose(spec); });
    if (absl::IsUnimplemented(winner.status())) return nullptr;
    RETURN_IF_ERROR(winner.status());
    return std::move(winner->routine);
  }

 private:
  using Choice = absl::StatusOr<Trial::Winner>;

  Planner(std::unique_ptr<CudaStream> stream, int candidates)
      : stream_(std::move(stream)), candidates_(candidates) {}

  Choice Choose(const ProductSpec& spec);
  Choice Choose(const ConvolutionSpec& spec);
  Choice Choose(const AttentionSpec& spec);
  Choice RaceEngines(OperationGraph graph, Trial& trial, int limit,
                     bool may_compile);

  std::mutex mutex_;
  std::unique_ptr<CudaStream> stream_;
  int candidates_;
  // Streams share it, as cuBLASLt allows.
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_PLANNER_H_
