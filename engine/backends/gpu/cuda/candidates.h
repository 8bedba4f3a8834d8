// The ways in which NVIDIA's libraries offer to run a spec. Finding and making
// them runs nothing on the device.

#ifndef ENGINE_BACKENDS_GPU_CUDA_CANDIDATES_H_
#define ENGINE_BACKENDS_GPU_CUDA_CANDIDATES_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "engine/backends/gpu/cuda/operation_graph.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

struct Candidates {
  size_t count = 0;  // The most promising come first.
  // Once for each place. Unimplemented if the library declines after all.
  std::function<Device::Planned(size_t place)> make;
  std::vector<size_t> operand_bytes;  // As a Trial takes them.
};

// For one thread at a time. It must outlive the routines that are made.
class CandidateFinder {
 public:
  // The handles must outlive it. With no `cudnn`, `device` describes the GPU.
  CandidateFinder(cublasLtHandle_t cublas, cudnnHandle_t cudnn,
                  DescriptorView device = {})
      : cublas_(cublas), cudnn_(cudnn), device_(device) {}

  // Unimplemented for a spec that the library does not take. The `last_resort`
  // are slow engines that take nearly anything.
  absl::StatusOr<Candidates> Find(const RoutineSpec& spec, bool last_resort);

 private:
  // Attention compiles a kernel, for a second or more. Specs that differ only
  // in their lengths and batch share a cache of those.
  struct CompiledKernels {
    std::shared_ptr<const OperationGraph> first_graph;
    Descriptor cache;
  };
  using Structure = std::tuple<Arithmetic, int64_t, int64_t, int64_t, bool>;

  absl::StatusOr<Candidates> FindAttention(const AttentionSpec& spec,
                                           bool last_resort);
  absl::StatusOr<Candidates> EnginesOf(
      std::shared_ptr<const OperationGraph> graph, bool last_resort,
      DescriptorView kernels) const;

  cublasLtHandle_t cublas_;
  cudnnHandle_t cudnn_;
  DescriptorView device_;
  std::map<Structure, CompiledKernels> kernels_;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_CANDIDATES_H_
