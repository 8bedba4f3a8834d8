// The inner loops on u8 levels. What simd.h says of its loops holds for these
// too, except that a NaN becomes the lowest level.

#ifndef ENGINE_BACKENDS_CPU_SIMD_LEVELS_H_
#define ENGINE_BACKENDS_CPU_SIMD_LEVELS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu::simd {

using Levels = MatrixOf<uint8_t>;
using ConstLevels = MatrixOf<const uint8_t>;

// These two give exactly what the reference back end does.
void Quantize(const Quantization& levels, int64_t rows, int64_t columns,
              ConstMatrix x, Levels y);
void Dequantize(const Quantization& levels, int64_t rows, int64_t columns,
                ConstLevels x, Matrix y);

// `y` may be `x`.
void Lookup(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count);
void FlipTopBit(const uint8_t* x, uint8_t* y, int64_t count);

struct Interval {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// These loops round ties to even, so one that must go away from zero is pushed
// there by this factor, which is just more than f32 may have rounded it by.
constexpr double TiePush(Ties ties) {
  return ties == Ties::kAway ? 1 + 0x1p-21 : 1;
}

// From sums to results, all in steps of the result:
//
//   v = (sum * scale + bias) * gain
//   v = clamp(v, first)                          with a residual
//   v = round(v) * second_gain                   if that is set too
//   v += (residual - its zero) * its gain
//   clamp(v, last), and for u8 round(that) + zero
//
// Ties round to even. For i32 the sums are stored as they are.
struct OutputStage {
  DType dtype = DType::kF32;
  float gain = 1;
  std::optional<DType> residual;  // u8 or f32.
  Interval first;
  std::optional<float> second_gain;
  int32_t residual_zero = 0;
  float residual_gain = 1;
  Interval last;
  int32_t zero = 0;
};

// Where some columns of the results go. Strides count bytes.
struct OutputColumns {
  int64_t columns;
  const float* scales;
  const float* bias;
  MatrixOf<const std::byte> residual;
  MatrixOf<std::byte> out;  // May be `residual`.
  // If not null, rows of the bias, multipliers and shifts of
  // graph/fixed_point.h, which then stand for the stage's first line. Read in
  // whole vectors.
  MatrixOf<const int32_t> fixed;
};

// Products take the depth in quads of four neighbouring levels.
inline constexpr int64_t kQuad = 4;
inline constexpr int kLongestChain = 4;

// Which steps of a product may go together, as a chain.
enum class Chaining : uint8_t {
  kAnyTwo,
  // A chain is summed in 16 bits. So for each half of a quad, its positive
  // weights must total at most 128, and likewise its negative ones.
  kUnsaturated,
  // kLongestChain quads that follow each other in a row. Other steps go alone.
  kNeighbours,
  // The same, and each two steps of a chain are stored column by column.
  kZippedNeighbours,
};

// How the instruction set in use multiplies levels.
struct LevelProducts {
  bool saturates() const { return chaining == Chaining::kUnsaturated; }

  int64_t lanes;
  int64_t panel_vectors;  // The most.
  Chaining chaining;
  const char* method;  // For reports.
};

LevelProducts LevelProductsInUse();

// Some vectors of columns, as steps that each multiply one quad of every row by
// s8 weights[columns, 4]. A quad may be in any number of steps. Steps come in
// chains, the longest first.
struct LevelPanel {
  const int8_t* weights;
  const int32_t* quads;        // Of each step.
  const int32_t* column_sums;  // Of the weights.
  int64_t steps;
  std::array<int64_t, kLongestChain> chains;  // How many, by length less one.
};

struct LevelProduct {
  std::span<const uint8_t* const> rows;
  const int32_t* quad_offsets;  // From the start of a row.
  int32_t zero;                 // Of the rows.
  LevelPanel panel;
  std::span<const int8_t> upcoming;  // Weights to fetch meanwhile.
};

// Rows in multiples of either of these are fastest.
inline constexpr int64_t kLevelTileRows = 8;
inline constexpr int64_t kOddLevelTileRows = 7;

void MultiplyLevels(const LevelProduct& product, const OutputStage& stage,
                    const OutputColumns& output);

// A depthwise convolution of whole numbers whose sums f32 holds exactly. Rows
// and weights are read in whole vectors.
struct DepthwiseSums {
  std::span<const float* const> rows;
  std::span<const int32_t> tap_offsets;
  ConstMatrix weights;  // A row for each tap.
};

void ConvolveDepthwise(const DepthwiseSums& sums, const OutputStage& stage,
                       const OutputColumns& output);

// Add, subtract or multiply. A sum is first * its gain + second * its gain, and
// a product takes both gains. Column strides are 1, or 0 for an input.
struct LevelArithmetic {
  struct Operand {
    bool is_f32;  // Else u8.
    int32_t zero;
    float gain;
  };

  bool multiplies;
  Operand first;
  Operand second;
  float push;  // A last factor: see TiePush.
  Interval last;
  int32_t zero;
};

void Combine(const LevelArithmetic& arithmetic, const Block& block);

// The `channels` of the pixels that lie at `offsets` from `x`, for `count`
// windows that lie `step` apart.
struct LevelWindows {
  const uint8_t* x;
  std::span<const int64_t> offsets;
  int64_t channels;
  int64_t count;
  int64_t step;
  Levels y;
};

void LargestLevels(const LevelWindows& windows);
// The sum of the levels less `zero`, through the gain, clamp and zero of
// `stage`.
void SumLevels(const LevelWindows& windows, int32_t zero,
               const OutputStage& stage);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_LEVELS_H_
