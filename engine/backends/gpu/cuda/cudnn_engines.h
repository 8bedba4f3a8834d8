// Finds cuDNN's engines for a graph, and makes routines of them. Thread-safe,
// but the graph's handle must be idle.

#ifndef ENGINE_BACKENDS_GPU_CUDA_CUDNN_ENGINES_H_
#define ENGINE_BACKENDS_GPU_CUDA_CUDNN_ENGINES_H_

#include <memory>
#include <vector>

#include "engine/backends/gpu/cuda/operation_graph.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

struct EngineSearch {
  // Asks for the slow engines that take nearly anything, not for the likely
  // best.
  bool last_resort = false;
  // Admits engines that compile a kernel, for seconds, when they are planned.
  bool may_compile = false;
  // The device's properties, if the graph was finished with no handle.
  DescriptorView device;
};

// Configurations of the engines that keep to the graph's arithmetic and give
// the same answer each time, the most promising first.
absl::StatusOr<std::vector<Descriptor>> FindEngines(const OperationGraph& graph,
                                                    const EngineSearch& search);

// Unimplemented if the engine declines after all. `device` is the search's.
// `kernels`, if set, is a cache of compiled kernels that outlives the routine.
absl::StatusOr<std::unique_ptr<Routine>> PlanEngine(
    std::shared_ptr<const OperationGraph> graph, Descriptor configuration,
    DescriptorView device = {}, DescriptorView kernels = {});

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_CUDNN_ENGINES_H_
