// A convolution as cuDNN's operations. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_CUDA_CONVOLUTION_GRAPH_H_
#define ENGINE_BACKENDS_GPU_CUDA_CONVOLUTION_GRAPH_H_

#include "engine/backends/gpu/cuda/operation_graph.h"

namespace inferry::gpu::cuda {

// An unfinished graph, or Unimplemented. Of the epilogues it takes those that
// cuDNN has ready-made engines for: a bias, with or without a residual and
// ReLU. Any other would compile for seconds, for each layer at each size.
absl::StatusOr<OperationGraph> GraphOf(const ConvolutionSpec& spec);

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_CONVOLUTION_GRAPH_H_
