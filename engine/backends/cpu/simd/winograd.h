// The transforms of one tile of Winograd's convolution. What simd.h says of its
// loops holds for these too.

#ifndef ENGINE_BACKENDS_CPU_SIMD_WINOGRAD_H_
#define ENGINE_BACKENDS_CPU_SIMD_WINOGRAD_H_

#include <array>
#include <cstdint>

#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu::simd {

// F(outputs, taps) along one axis. By default it leaves the axis alone.
struct TileAxis {
  constexpr int points() const { return (outputs - 1) * stride + taps; }

  int outputs = 1;
  int taps = 1;
  int stride = 1;  // 2 only for F(2, 3).
};

struct TileShape {
  constexpr int points() const { return down.points() * across.points(); }

  TileAxis down;
  TileAxis across;
  const char* name;
};

// Eight points on both axes would round too much.
inline constexpr auto kTileShapes = std::to_array<TileShape>({
    {{2, 3}, {2, 3}, "Winograd 2x2"},
    {{4, 3}, {4, 3}, "Winograd 4x4"},
    {{2, 3, 2}, {2, 3, 2}, "Winograd 2x2"},
    {{2, 5}, {2, 5}, "Winograd 2x2"},
    {{}, {4, 3}, "Winograd 1x4"},
    {{4, 3}, {}, "Winograd 4x1"},
    {{}, {4, 5}, "Winograd 1x4"},
    {{4, 5}, {}, "Winograd 4x1"},
    {{}, {2, 7}, "Winograd 1x2"},
    {{2, 7}, {}, "Winograd 2x1"},
});
// Only an axis of stride 2 has so many. Its two outputs share the product of
// the middle pixel with the sum of the outer taps.
inline constexpr int kStridedPoints = 5;
inline constexpr int kMaxAxisPoints = 8;
inline constexpr int kMaxTilePoints = 36;
inline constexpr int kMaxTileOutputs = 16;

// Any other axis interpolates at 0, at plus and minus each of its first
// `points / 2 - 1` of these, and at infinity.
constexpr std::array<double, 3> PositivePoints(int points) {
  // These round less than the usual 1 and 2.
  if (points == 6) return {0.625, 1.5};
  return {1, 0.5, 2};
}

// The coefficients of the product of (y - p^2) over those points p, but for the
// one at `skipped`. The constant comes first.
constexpr std::array<double, 4> ProductOfSquares(int points, int skipped = -1) {
  std::array<double, 4> terms = {1};
  for (int i = 0; i < points / 2 - 1; ++i) {
    if (i == skipped) continue;
    const double square = PositivePoints(points)[i] * PositivePoints(points)[i];
    for (int k = 3; k >= 0; --k)
      terms[k] = (k > 0 ? terms[k - 1] : 0) - square * terms[k];
  }
  return terms;
}

// A tile's points are the rows of a matrix, padded to whole vectors.
struct InputTile {
  int64_t channels;
  // By row and column of the tile; zeros where it is in the padding.
  const float* const* pixels;
  Matrix points;
};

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
  Ramp first;
  Clamp last;
};

struct Transforms {
  void (*input)(const InputTile& tile);
  void (*output)(const OutputTile& tile);
};

// For kTileShapes[shape].
Transforms TransformsOf(int shape);

}  // namespace inferry::cpu::simd

#endif  // ENGINE_BACKENDS_CPU_SIMD_WINOGRAD_H_
