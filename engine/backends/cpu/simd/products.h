// The inner loops of matrix products. What simd.h says of its loops holds for
// these too.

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

// out = last(first(start + left x right) + residual)
struct PanelProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ConstMatrix left;
  // The rows of these two are padded to whole vectors.
  const float* right;
  ConstMatrix start;  // Zeros if null.
  Matrix out;         // May be `start` or `residual`.
  Ramp first;
  ConstMatrix residual;  // May be null.
  Clamp last;
  // The next `right`, to be fetched meanwhile. May be null.
  const float* upcoming = nullptr;
  Scatter scatter;
};

void MultiplyPanel(const PanelProduct& product);

// out = start + left x right for one row, with the bits of MultiplyPanel.
// `right` is kRowVectors wide, in panels of full width that follow one another.
struct RowProduct {
  int64_t depth;
  const float* left;
  const float* right;
  const float* start;
  float* out;
};

inline constexpr int64_t kRowVectors = 8;

void MultiplyRow(const RowProduct& product);

// out = start + left x the transpose of `right`, in vectors along the depth:
// for so few columns that a panel's lanes would be idle.
struct DotProducts {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ConstMatrix left;
  Scatter scatter;
  const float* right;  // [columns, depth]
  const float* start;  // One row.
  Matrix out;
};

void MultiplyDots(const DotProducts& products);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_PRODUCTS_H_
