// Reads back what cuBLASLt has been told, and works out by its documented rules
// what it would compute.

#include "engine/backends/gpu/cuda/product.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/engine/gpu/cuda/support/asserts.h"
#include "tests/engine/gpu/cuda/support/cases.h"
#include "tests/engine/gpu/cuda/support/plain_loops.h"

namespace inferry::gpu::cuda {
namespace {

template <typename T>
T Read(auto get_attribute, const auto& descriptor, auto name) {
  T value = {};
  size_t size = 0;
  EXPECT_EQ(get_attribute(descriptor.get(), name, static_cast<void*>(&value),
                          sizeof value, &size),
            CUBLAS_STATUS_SUCCESS);
  return value;
}
template <typename T>
T Read(const Product::Layout& layout, cublasLtMatrixLayoutAttribute_t name) {
  return Read<T>(cublasLtMatrixLayoutGetAttribute, layout, name);
}
template <typename T>
T Read(const Product::Operation& operation,
       cublasLtMatmulDescAttributes_t name) {
  return Read<T>(cublasLtMatmulDescGetAttribute, operation, name);
}
uint32_t Read(const Product::Preference& preference,
              cublasLtMatmulPreferenceAttributes_t name) {
  return Read<uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, name);
}

// op(X), for a column-major X.
struct Matrix {
  Matrix(const Product::Layout& layout, int32_t operation)
      : count(Read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)),
        rows(Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
        stride(
            Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)),
        column_stride(Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)) {
    EXPECT_GE(column_stride, rows);
    if (operation == CUBLAS_OP_T) {
      std::swap(rows, columns);
      std::swap(row_stride, column_stride);
    }
  }
  int64_t Place(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * stride + row * row_stride + column * column_stride;
  }

  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  int64_t column_stride;
  int64_t row_stride = 1;
};

double ApplyEpilogue(uint32_t epilogue, double x) {
  if (epilogue & CUBLASLT_EPILOGUE_RELU) return std::max(x, 0.0);
  if (epilogue & CUBLASLT_EPILOGUE_GELU)
    return 0.5 * x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
  return x;
}

using ProductTest = ::testing::TestWithParam<Case<ProductSpec>>;

TEST_P(ProductTest, MeansWhatTheSpecDoes) {
  const ProductSpec& spec = GetParam().spec;
  if (GetParam().support == Support::kRefused) {
    EXPECT_EQ(Product::Of(spec).status().code(),
              absl::StatusCode::kUnimplemented);
    return;
  }
  const Operands operands = Solve(spec);
  const auto& [left, right, bias, residual, expected] = operands;
  for (size_t i = 0; i < operands.size(); ++i)
    EXPECT_EQ(OperandBytesOf(spec)[i],
              Encode(operands[i], spec.arithmetic.dtype).size());

  ASSERT_VALUE(const Product product, Product::Of(spec));
  ASSERT_VALUE(const auto operation, product.MakeOperation(bias.data()));
  const Matrix a(product.a,
                 Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA));
  const Matrix b(product.b,
                 Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB));
  const Matrix d(product.d, CUBLAS_OP_N);
  ASSERT_TRUE(a.rows == d.rows && a.columns == b.rows &&
              b.columns == d.columns && a.count == d.count &&
              b.count == d.count);
  const auto epilogue =
      Read<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
  const auto* shifts =
      Read<const float*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  std::vector<float> actual(expected.size(), NAN);
  for (int64_t i = 0; i < d.count; ++i) {
    for (int64_t row = 0; row < d.rows; ++row) {
      for (int64_t column = 0; column < d.columns; ++column) {
        double sum =
            residual.empty() ? 0 : residual.at(d.Place(i, row, column));
        for (int64_t k = 0; k < a.columns; ++k)
          sum += right.at(a.Place(i, row, k)) * left.at(b.Place(i, k, column));
        if (epilogue & CUBLASLT_EPILOGUE_BIAS) sum += shifts[row];
        actual.at(d.Place(i, row, column)) = ApplyEpilogue(epilogue, sum);
      }
    }
  }
  EXPECT_LT(Distance(actual, expected), 1e-6);
  EXPECT_EQ(Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE),
            spec.arithmetic.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                        : CUBLAS_COMPUTE_32F);
}

INSTANTIATE_TEST_SUITE_P(, ProductTest, ::testing::ValuesIn(ProductCases()),
                         ::testing::PrintToStringParamName());

TEST(ProductPreference, KeepsSumsInF32AndClaimsOnlyTheAlignmentThereIs) {
  ASSERT_VALUE(const Product product, Product::Of({.arithmetic = {DType::kF16},
                                                   .batch = 2,
                                                   .rows = 8,
                                                   .columns = 8,
                                                   .depth = 8,
                                                   .left = {false, 10, 80},
                                                   .right = {false, 64, 0},
                                                   .output = {false, 8, 65}}));
  ASSERT_VALUE(const auto preference, product.MakePreference());
  EXPECT_EQ(Read(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK),
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  EXPECT_EQ(Read(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), 16);
  EXPECT_EQ(Read(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES), 4);
  EXPECT_EQ(Read(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES), 2);
}

}  // namespace
}  // namespace inferry::gpu::cuda
