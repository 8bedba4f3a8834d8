// Attention as the operations that cuDNN runs as one flash kernel. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_CUDA_ATTENTION_GRAPH_H_
#define ENGINE_BACKENDS_GPU_CUDA_ATTENTION_GRAPH_H_

#include "engine/backends/gpu/cuda/operation_graph.h"

namespace inferry::gpu::cuda {

// An unfinished graph, or Unimplemented. It takes f16 and bf16, in dense rows
// that start at multiples of 16 bytes.
absl::StatusOr<OperationGraph> GraphOf(const AttentionSpec& spec);

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_ATTENTION_GRAPH_H_
