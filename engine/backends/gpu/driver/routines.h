// The work that the GPU back end offers to a driver's libraries. Plain values.
//
// All operands of a spec have its element type: f32, f16 or bf16. Sums are in
// f32. Sizes are above 0, and strides count elements. A driver takes a spec
// whole or not at all; the back end then offers a plainer one, and in the end
// runs a kernel of its own.

#ifndef ENGINE_BACKENDS_GPU_DRIVER_ROUTINES_H_
#define ENGINE_BACKENDS_GPU_DRIVER_ROUTINES_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "engine/graph/window_axis.h"
#include "engine/tensor/dtype.h"

namespace inferry::gpu {

struct Arithmetic {
  auto operator<=>(const Arithmetic&) const = default;

  DType dtype = DType::kF32;
  // Whether f32 factors may be rounded to 10 bits for tensor cores.
  bool allows_tf32 = false;
  // Every operand's address is a multiple of this many bytes, at most 16.
  int alignment = 16;
};

// activation(sum + bias + residual). The bias has an element for each output
// channel or column, and the residual lies as the output does.
struct Epilogue {
  enum Activation : uint8_t { kNone, kRelu, kSilu, kGelu, kGeluTanh };
  auto operator<=>(const Epilogue&) const = default;

  bool bias = false;
  bool residual = false;
  Activation activation = kNone;
};

// Matrices whose rows are dense or, if they are `transposed`, whose columns
// are.
struct MatrixLayout {
  auto operator<=>(const MatrixLayout&) const = default;

  bool transposed = false;
  int64_t pitch = 0;  // From one dense line to the next; at least its length.
  int64_t batch_stride = 0;  // 0 repeats one matrix.
};

// (left[rows, depth], right[depth, columns], bias, residual, output), `batch`
// times. The output is not transposed. A batch above 1 has no epilogue.
struct ProductSpec {
  auto operator<=>(const ProductSpec&) const = default;

  Arithmetic arithmetic;
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixLayout left;
  MatrixLayout right;
  MatrixLayout output;
  Epilogue epilogue;
  // The output is f32, though the factors have 16 bits. It has no epilogue.
  bool widens = false;
};

// (x[batch, inputs..., channels], filters[filters, sizes..., channels /
// groups], bias, residual, output[batch, outputs..., filters]), all dense. It
// is a correlation: the filters are not flipped.
struct ConvolutionSpec {
  auto operator<=>(const ConvolutionSpec&) const = default;

  Arithmetic arithmetic;
  int64_t batch = 1;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t groups = 1;
  std::vector<WindowAxis> axes;  // One or more.
  Epilogue epilogue;
};

// (queries, keys, values, mask, output): softmax(scale * queries x keys^T +
// mask) x values, for each of `batch` by `heads`.
struct AttentionSpec {
  // Along the batch, the heads, the rows and the columns. 0 repeats.
  using Strides = std::array<int64_t, 4>;
  auto operator<=>(const AttentionSpec&) const = default;

  Arithmetic arithmetic;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t query_count = 0;
  int64_t key_count = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  float scale = 1;
  Strides queries = {};         // [query_count, depth]
  Strides keys = {};            // [key_count, depth]
  Strides values = {};          // [key_count, value_depth]
  std::optional<Strides> mask;  // [query_count, key_count], all finite.
  Strides output = {};          // [query_count, value_depth]
};

using RoutineSpec = std::variant<ProductSpec, ConvolutionSpec, AttentionSpec>;

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DRIVER_ROUTINES_H_
