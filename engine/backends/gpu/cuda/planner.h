// Makes the libraries' routines, and times their candidates. Thread-safe: it
// does one of those at a time. It must outlive its routines.

#ifndef ENGINE_BACKENDS_GPU_CUDA_PLANNER_H_
#define ENGINE_BACKENDS_GPU_CUDA_PLANNER_H_

#include <memory>
#include <mutex>

#include "engine/backends/gpu/cuda/candidates.h"
#include "engine/backends/gpu/cuda/stream.h"
#include "engine/backends/gpu/cuda/trial.h"

namespace inferry::gpu::cuda {

// How many candidates are timed for a spec: INFERRY_CUDA_CANDIDATES, or ten.
absl::StatusOr<int> CandidateLimit();

class Planner {
 public:
  // `lanes` must outlive it.
  static absl::StatusOr<std::unique_ptr<Planner>> Make(LanePool& lanes);
  ~Planner() { stream_->context().Enter().IgnoreError(); }

  // As Device's.
  Device::Planned Plan(const RoutineSpec& spec, int candidate);
  absl::StatusOr<int> Tune(const RoutineSpec& spec);

 private:
  using Cublas = Owned<cublasLtHandle_t, cublasLtDestroy>;

  Planner(std::unique_ptr<CudaStream> stream, Cublas cublas, int limit)
      : stream_(std::move(stream)),
        cublas_(std::move(cublas)),
        limit_(limit),
        finder_(cublas_.get(), stream_->cudnn()) {}

  Device::Planned MakeFirst(const RoutineSpec& spec, size_t preferred,
                            bool last_resort);
  absl::StatusOr<int> Race(const RoutineSpec& spec);

  std::mutex mutex_;
  std::unique_ptr<CudaStream> stream_;
  Cublas cublas_;  // Streams share it, as cuBLASLt allows.
  int limit_;
  CandidateFinder finder_;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_PLANNER_H_
