// The element types of routines, as the libraries name them. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_CUDA_ELEMENT_TYPE_H_
#define ENGINE_BACKENDS_GPU_CUDA_ELEMENT_TYPE_H_

#include <cudnn.h>
#include <library_types.h>

#include <cstddef>

#include "engine/tensor/dtype.h"

namespace inferry::gpu::cuda {

struct ElementType {
  size_t bytes;
  cudaDataType_t cublas;
  cudnnDataType_t cudnn;
};

// `dtype` is f32, f16 or bf16.
constexpr ElementType ElementTypeOf(DType dtype) {
  if (dtype == DType::kF16) return {2, CUDA_R_16F, CUDNN_DATA_HALF};
  if (dtype == DType::kBF16) return {2, CUDA_R_16BF, CUDNN_DATA_BFLOAT16};
  return {4, CUDA_R_32F, CUDNN_DATA_FLOAT};
}

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_ELEMENT_TYPE_H_
