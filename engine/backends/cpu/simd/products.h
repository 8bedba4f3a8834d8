// The inner loops of matrix products and of Winograd's convolution. What simd.h
// says of its loops holds for these too.

#ifndef ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_
#define ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_

#include <cstdint>

#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu::simd {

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

// Of the instruction set in use.
struct Registers {
  int64_t lanes;
  int64_t panel_columns;  // The widest that a panel may be.
};

Registers RegistersInUse();

inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kMaxPanelColumns = 64;

// out = first(start + left x right), and with a residual last(that + residual).
struct PanelProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ConstMatrix left;
  // The rows of these two are read in whole vectors.
  ConstMatrix right;
  ConstMatrix start;  // Zeros if null.
  Matrix out;         // May be `start` or `residual`.
  Clamp first;
  ConstMatrix residual;  // May be null.
  Clamp last;
  // The next dense `right`, to be fetched meanwhile. May be null.
  const float* upcoming = nullptr;
  // If set, element (r, k) of `left` is at row_offsets[r] + depth_offsets[k].
  const int32_t* row_offsets = nullptr;
  const int32_t* depth_offsets = nullptr;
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
  // Of `out` and `residual`.
  int64_t row_stride;
  int64_t pixel_stride;
  float* out;
  Clamp first;
  const float* residual;  // May be null, or `out`.
  Clamp last;
};

void TransformOutput(int m, const OutputTile& tile);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_
