// Those functions of cuDNN and cuBLASLt that would need a real driver. Their
// descriptors are the libraries' own.

#include <cublasLt.h>
#include <cudnn.h>

#include <algorithm>
#include <cstdint>

#include "tests/engine/gpu/cuda/stand_in/stand_in.h"

namespace {

using inferry::gpu::cuda::StandIn;

template <typename T, typename Getter, typename Handle, typename Name>
T AttributeOf(Getter getter, Handle handle, Name name) {
  T value = {};
  size_t written = 0;
  getter(handle, name, static_cast<void*>(&value), sizeof(value), &written);
  return value;
}

// Column by column, unless it is transposed.
struct Matrix {
  Matrix(const void* data, cublasLtMatrixLayout_t layout,
         bool is_transposed = false)
      : data(static_cast<float*>(const_cast<void*>(data))),
        is_transposed(is_transposed) {
    const auto number = [&](auto name) {
      return AttributeOf<int64_t>(cublasLtMatrixLayoutGetAttribute, layout,
                                  name);
    };
    rows = number(is_transposed ? CUBLASLT_MATRIX_LAYOUT_COLS
                                : CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = number(is_transposed ? CUBLASLT_MATRIX_LAYOUT_ROWS
                                   : CUBLASLT_MATRIX_LAYOUT_COLS);
    pitch = number(CUBLASLT_MATRIX_LAYOUT_LD);
  }

  float& at(int64_t row, int64_t column) const {
    return data[is_transposed ? row * pitch + column : column * pitch + row];
  }

  float* data;
  bool is_transposed;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name)
size_t cudnnGetVersion() { return StandIn::Get().cudnn_version; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = nullptr;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t) {
  return CUDNN_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatmulPreference_t, int limit,
    cublasLtMatmulHeuristicResult_t* results, int* count) {
  *count = std::min<int>(limit, StandIn::kMilliseconds.size());
  for (int i = 0; i < *count; ++i) {
    results[i] = {};
    results[i].algo.data[0] = i;
  }
  return CUBLAS_STATUS_SUCCESS;
}

// One matrix, with a bias at most.
cublasStatus_t cublasLtMatmul(
    cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void*,
    const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
    cublasLtMatrixLayout_t b_layout, const void*, const void*,
    cublasLtMatrixLayout_t, void* d_data, cublasLtMatrixLayout_t d_layout,
    const cublasLtMatmulAlgo_t* algorithm, void*, size_t, cudaStream_t stream) {
  if (StandIn::Get().fails_products) return CUBLAS_STATUS_EXECUTION_FAILED;
  const auto is_transposed = [&](auto name) {
    return AttributeOf<int32_t>(cublasLtMatmulDescGetAttribute, operation,
                                name) == CUBLAS_OP_T;
  };
  const Matrix a(a_data, a_layout, is_transposed(CUBLASLT_MATMUL_DESC_TRANSA));
  const Matrix b(b_data, b_layout, is_transposed(CUBLASLT_MATMUL_DESC_TRANSB));
  const Matrix d(d_data, d_layout);
  const auto* const bias =
      AttributeOf<const float*>(cublasLtMatmulDescGetAttribute, operation,
                                CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  const auto candidate = static_cast<int>(algorithm->data[0]);
  const CUresult result =
      StandIn::Enqueue(stream, StandIn::kMilliseconds.at(candidate), [=] {
        StandIn::Get().last_candidate = candidate;
        for (int64_t i = 0; i < d.rows * d.columns; ++i) {
          const int64_t row = i % d.rows;
          float& sum = d.at(row, i / d.rows) = bias != nullptr ? bias[row] : 0;
          for (int64_t k = 0; k < a.columns; ++k)
            sum += a.at(row, k) * b.at(k, i / d.rows);
        }
      });
  return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name)
