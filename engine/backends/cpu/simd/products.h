// The inner loops of matrix products and of Winograd's convolution. What simd.h
// says of its loops holds for these too.

#ifndef ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_
#define ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_

#include <cstdint>

#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu::simd {

// Of the instruction set in use.
struct Registers {
  int64_t lanes;
  int64_t panel_columns;  // The widest that a panel may be.
};

Registers RegistersInUse();

inline constexpr int64_t kLineFloats = 16;  // In one line of the cache.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kMaxPanelColumns = 64;

// A left operand that is not a plain matrix, such as the windows of a map:
// element (r, k) is at row_offsets[r] + depth_offsets[k].
struct Scatter {
  const int32_t* row_offsets = nullptr;
  const int32_t* depth_offsets = nullptr;  // Null for a plain matrix.
  // The depth comes in runs of so many neighbours. It may start and end
  // within one, at a multiple of 24.
  int64_t run = 1;
};

// out = first(start + left x right), and with a residual last(that + residual).
struct PanelProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ConstMatrix left;
  // The rows of these two are padded to whole vectors.
  const float* right;
  ConstMatrix start;  // Zeros if null.
  Matrix out;         // May be `start` or `residual`.
  Clamp first;
  ConstMatrix residual;  // May be null.
  Clamp last;
  // The next `right`, to be fetched meanwhile. May be null.
  const float* upcoming = nullptr;
  Scatter scatter;
};

void MultiplyPanel(const PanelProduct& product);

// One tile of Winograd's F(m x m, 3 x 3), for m of 2 or 4. Its (m + 2)^2
// transformed points are the rows of a matrix, padded to whole vectors.

// F(2 x 2) interpolates at 0, 1, -1 and infinity; F(4 x 4) at 0, plus and minus
// each of these, and infinity. They round less than the usual 1 and 2.
inline constexpr float kNearPoint = 0.625;
inline constexpr float kFarPoint = 1.5;

struct InputTile {
  int64_t channels;
  // By row and column of the tile; zeros where it is in the padding.
  const float* const* pixels;
  Matrix points;
};

void TransformInput(int m, const InputTile& tile);

// out = last(first(transformed points + bias) + residual)
struct OutputTile {
  int64_t channels;
  ConstMatrix points;
  const float* bias;  // Read in whole vectors.
  // The part of the tile that lies inside the map.
  int64_t height;
  int64_t width;
  int64_t map_width;  // Pixels from one row of the next two to another.
  Matrix out;
  ConstMatrix residual;  // May be null, or `out`.
  Clamp first;
  Clamp last;
};

void TransformOutput(int m, const OutputTile& tile);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_
