// Matrix products on cuBLASLt. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_CUDA_PRODUCT_H_
#define ENGINE_BACKENDS_GPU_CUDA_PRODUCT_H_

#include <memory>
#include <vector>

#include "engine/backends/gpu/cuda/calls.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

// A spec in cuBLASLt's terms: D = epilogue(op(A) x op(B) + beta * C). It reads
// matrices column by column, so it computes the transpose of the output, with
// the right factor as A and the left as B. Making one needs no GPU.
struct Product {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
  using Preference =
      Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

  // Unimplemented for what cuBLASLt lacks, such as SiLU and the exact GELU.
  static absl::StatusOr<Product> Of(const ProductSpec& spec);

  // The bias's address is a part of the operation, so each run makes its own.
  absl::StatusOr<Operation> MakeOperation(const void* bias) const;
  absl::StatusOr<Preference> MakePreference() const;

  ProductSpec spec;
  Layout a;
  Layout b;
  Layout d;  // And C.
};

// For each operand, the bytes that it spans, or 0 if it is absent.
std::vector<size_t> OperandBytesOf(const ProductSpec& spec);

// Up to `limit` ways to run `spec`, the most promising first. `handle` is of
// the current context, and must outlive them.
absl::StatusOr<std::vector<std::unique_ptr<Routine>>> FindProducts(
    cublasLtHandle_t handle, const ProductSpec& spec, int limit);

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_PRODUCT_H_
