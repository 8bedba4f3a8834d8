// The vectorised inner loops, on f32 unless they say otherwise. Each picks the
// widest instruction set of the processor as it runs, needs no alignment, and
// touches nothing outside its operands. NaN spreads as in the reference back
// end. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_SIMD_SIMD_H_
#define ENGINE_BACKENDS_CPU_SIMD_SIMD_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/backends/cpu/elementwise/block.h"
#include "engine/backends/ragged.h"
#include "engine/graph/op.h"
#include "engine/graph/window_axis.h"

namespace inferry::cpu::simd {

inline constexpr int64_t kLineFloats = 16;  // In one line of the cache.

// Rows that lie `stride` floats apart. A stride of 0 repeats one row.
template <typename T>
struct MatrixOf {
  T* row(int64_t index) const { return data + index * stride; }
  MatrixOf from(int64_t first_row, int64_t first_column) const {
    return {data == nullptr ? nullptr : row(first_row) + first_column, stride};
  }

  T* data = nullptr;
  int64_t stride = 0;
};

using Matrix = MatrixOf<float>;
using ConstMatrix = MatrixOf<const float>;

// Elementwise. An output may be exactly one of the inputs.

void Unary(const op::Unary& op, const float* x, float* y, int64_t count);
void Unary(const op::Unary& op, const double* x, double* y, int64_t count);
// What the first leaves to it: rounding, the logarithm and trigonometry.
void RareUnary(UnaryKind kind, const float* x, float* y, int64_t count);

// For add, subtract, multiply, divide, minimum and maximum of f32 or f64.
// Column strides are 1, or 0 for an input.
void Binary(BinaryKind kind, DType dtype, const Block& block);

// An activation that every inner loop can apply in registers.
struct Clamp {
  static bool Expresses(const std::optional<op::Unary>& op) {
    return !op || op->kind == UnaryKind::kClamp;
  }
  // Does nothing unless `op` is a clamp.
  static Clamp Of(const std::optional<op::Unary>& op) {
    if (!op || !Expresses(op)) return {};
    return {true, static_cast<float>(op->alpha), static_cast<float>(op->beta)};
  }

  bool applies = false;
  float low = 0;
  float high = 0;
};

// One that the f32 loops can apply to their sums.
struct Ramp {
  enum Kind : uint8_t { kNone, kClamp, kLeakyRelu, kHardSwish };

  // Does nothing unless `op` is of those kinds.
  static Ramp Of(const std::optional<op::Unary>& op) {
    if (!op) return {};
    Ramp ramp = {kNone, static_cast<float>(op->alpha),
                 static_cast<float>(op->beta)};
    if (op->kind == UnaryKind::kClamp) ramp.kind = kClamp;
    if (op->kind == UnaryKind::kLeakyRelu) ramp.kind = kLeakyRelu;
    if (op->kind == UnaryKind::kHardSwish) ramp.kind = kHardSwish;
    return ramp;
  }

  Kind kind = kNone;
  float alpha = 0;
  float beta = 0;
  // For a leaky ReLU, in place of `alpha`: one for each column, read in whole
  // vectors. May be null.
  const float* slopes = nullptr;
};

// What follows a convolution's sums and bias.
struct Tail {
  explicit Tail(const op::Conv& op)
      : activation(op.activation), final_activation(op.final_activation) {
    if (op.slopes.empty()) return;
    auto padded = std::make_shared<std::vector<float>>(op.slopes);
    padded->resize(padded->size() + kLineFloats);
    slopes = std::move(padded);
  }

  // Whether it is First, the residual if there is one, and Last.
  bool FitsInRegisters() const {
    return (!activation || Ramp::Of(activation).kind != Ramp::kNone) &&
           Clamp::Expresses(final_activation);
  }
  Ramp First(int64_t first_column) const {
    Ramp ramp = Ramp::Of(activation);
    if (ramp.kind == Ramp::kLeakyRelu && slopes != nullptr)
      ramp.slopes = slopes->data() + first_column;
    return ramp;
  }
  Clamp Last() const { return Clamp::Of(final_activation); }

  std::optional<op::Unary> activation;
  std::optional<op::Unary> final_activation;
  std::shared_ptr<const std::vector<float>> slopes;  // May be null.
};

struct TailBlock {
  int64_t rows;
  int64_t columns;
  Matrix sums;           // Used as working space.
  ConstMatrix residual;  // May be null.
  Matrix out;            // May be `sums` or `residual`.
  int64_t first_column;  // Among the layer's.
};

void ApplyTail(const Tail& tail, const TailBlock& block);

// Each of `count` matrices of 4-byte elements, of which `rows` x `columns` go
// from `x` to their transposed places in `y`. There are 2 rows, or at least 4
// of each. With 2, the rows of `y` follow one another.
struct Transposition {
  int64_t count;
  int64_t step;  // From one matrix to the next, on both sides.
  int64_t rows;
  int64_t columns;
  MatrixOf<const uint32_t> x;
  MatrixOf<uint32_t> y;
};

void Transpose(const Transposition& job);

// Along lines.

// `count` lines of `length` elements that lie `step` apart. With a step of 1
// the lines follow one another; otherwise they start at adjacent elements.
struct Lines {
  int64_t count;
  int64_t length;
  int64_t step;
};

// `y` may be `x`.
void Softmax(bool log, const Lines& lines, const float* x, float* y);
// For a step of 1. `y` may be `x`.
void LayerNorm(float epsilon, const Lines& lines, const float* x,
               const float* scale, const float* shift, float* y);

// The reduction of no elements. A mean counts as a sum, here and below.
constexpr double IdentityOf(ReduceKind kind) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (kind == ReduceKind::kMin) return kInfinity;
  if (kind == ReduceKind::kMax) return -kInfinity;
  return kind == ReduceKind::kProduct ? 1 : 0;
}

// Writes one element for each row, or else for each column. A sum is rounded at
// every step, so it should have no more than some thousand terms.
void Reduce(ReduceKind kind, bool along_rows, int64_t rows, int64_t columns,
            ConstMatrix x, float* y);
void Reduce(ReduceKind kind, bool along_rows, int64_t rows, int64_t columns,
            MatrixOf<const double> x, double* y);

struct Term {
  int64_t offset;
  float weight;
};

// y[i] = the sum of weight * x[offset + i].
void WeightedSum(std::span<const Term> terms, const float* x, float* y,
                 int64_t count);

// The same for each of the `lists` from `first` to `end`. List i writes at
// y + i * count.
void WeightedSums(const Ragged<Term>& lists, int64_t first, int64_t end,
                  const float* x, float* y, int64_t count);

// Windows over each channel by itself, for one row of output pixels.

// One row of input pixels that the window covers.
struct SourceRow {
  int64_t offset;     // In elements of the input.
  int64_t first_tap;  // Among all of the window's taps.
};

struct WindowRow {
  WindowAxis axis;  // Along the row.
  int64_t channels;
  std::span<const SourceRow> sources;
  int64_t padded_sources;  // Their number with the rows of padding.
  const float* x;
  int64_t x_pitch;  // From one pixel to the next.
  float* y;
  int64_t y_pitch;
};

// `row` and `residual`, which may be null, hold the layer's channels from
// `first_channel` on. `filters` [taps, channels], `bias` and `tail` hold them
// all. Cutting a layer into parts of kLineFloats channels or more changes no
// bit.
void Depthwise(const WindowRow& row, int64_t first_channel, ConstMatrix filters,
               const float* bias, const Tail& tail, ConstMatrix residual);
void Pool(op::Pool::Kind kind, const WindowRow& row);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_SIMD_H_
