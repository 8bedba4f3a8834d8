// The transforms of Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks", at the points that winograd.h gives.

#include "engine/backends/cpu/simd/winograd.h"

#include <array>
#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/winograd.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

// k * a + b
HWY_INLINE Vector Scaled(double k, Vector a, Vector b) {
  return hn::MulAdd(Splat(static_cast<float>(k)), a, b);
}

// Every other pixel of `d`, times the terms of a polynomial whose last is 1.
template <int kDegree>
HWY_INLINE Vector Weighted(const std::array<double, 4>& terms,
                           const Vector* d) {
  Vector total = d[2 * kDegree];
  INFERRY_EACH(k, kDegree) total = Scaled(terms[k], d[2 * k], total);
  return total;
}

template <int kPoints>
HWY_INLINE void ToPoints(const Vector (&d)[kPoints], Vector (&t)[kPoints]) {
  if constexpr (kPoints == 1) {
    t[0] = d[0];
  } else if constexpr (kPoints == kStridedPoints) {
    t[0] = hn::Sub(d[0], d[2]);
    INFERRY_EACH(i, 3) t[i + 1] = d[i + 1];
    t[4] = hn::Sub(d[4], d[2]);
  } else {
    constexpr int kPairs = kPoints / 2 - 1;
    static constexpr auto kAt = PositivePoints(kPoints);
    static constexpr auto kAll = ProductOfSquares(kPoints);
    static constexpr std::array kOthers = {ProductOfSquares(kPoints, 0),
                                           ProductOfSquares(kPoints, 1),
                                           ProductOfSquares(kPoints, 2)};
    t[0] = Weighted<kPairs>(kAll, d);
    INFERRY_EACH(i, kPairs) {
      const Vector even = Weighted<kPairs - 1>(kOthers[i], d + 2);
      const Vector odd = Weighted<kPairs - 1>(kOthers[i], d + 1);
      t[2 * i + 1] = Scaled(kAt[i], odd, even);
      t[2 * i + 2] = Scaled(-kAt[i], odd, even);
    }
    t[kPoints - 1] = Weighted<kPairs>(kAll, d + 1);
  }
}

template <int kPoints, int kOutputs>
HWY_INLINE void FromPoints(const Vector (&t)[kPoints], Vector (&y)[kOutputs]) {
  y[0] = t[0];
  if constexpr (kPoints == kStridedPoints) {
    y[0] = hn::Add(hn::Add(t[0], t[2]), t[1]);
    y[1] = hn::Add(hn::Add(t[4], t[2]), t[3]);
  } else if constexpr (kPoints > 1) {
    static constexpr auto kAt = PositivePoints(kPoints);
    y[kOutputs - 1] = t[kPoints - 1];
    INFERRY_EACH(i, kPoints / 2 - 1) {
      const Vector sum = hn::Add(t[2 * i + 1], t[2 * i + 2]);
      const Vector gap = hn::Sub(t[2 * i + 1], t[2 * i + 2]);
      y[0] = hn::Add(y[0], sum);
      double power = 1;
      INFERRY_EACH(j, kOutputs - 1) {
        power *= kAt[i];
        const Vector term = j % 2 == 0 ? gap : sum;
        y[j + 1] = i == 0 && j + 2 < kOutputs
                       ? hn::Mul(Splat(static_cast<float>(power)), term)
                       : Scaled(power, term, y[j + 1]);
      }
    }
  }
}

template <int kHeight, int kWidth>
HWY_INLINE void InputVector(const InputTile& tile, Matrix points, int64_t c,
                            int64_t count) {
  Vector columns[kWidth][kHeight];
  for (int x = 0; x < kWidth; ++x) {
    Vector line[kHeight];
    INFERRY_EACH(y, kHeight) {
      line[y] = ReadUpTo(count, tile.pixels[y * kWidth + x] + c);
    }
    ToPoints(line, columns[x]);
  }
  float* point = points.data + c;
  for (int y = 0; y < kHeight; ++y) {
    Vector line[kWidth];
    Vector result[kWidth];
    INFERRY_EACH(x, kWidth) line[x] = columns[x][y];
    ToPoints(line, result);
    INFERRY_EACH(x, kWidth) {
      Write(result[x], point);
      point += points.stride;
    }
  }
}

// A row of points is transformed as a column is.
template <int kHeight, int kWidth>
void Input(const InputTile& tile) {
  if constexpr (kHeight == 1) {
    Input<kWidth, 1>(tile);
  } else {
    const int64_t channels = tile.channels;
    int64_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) {
      InputVector<kHeight, kWidth>(tile, tile.points, c, kLanes);
    }
    if (c < channels)
      InputVector<kHeight, kWidth>(tile, tile.points, c, channels - c);
  }
}

HWY_INLINE Vector Clamped(const Clamp& clamp, Vector x) {
  return clamp.applies ? Clip(x, Splat(clamp.low), Splat(clamp.high)) : x;
}

template <TileAxis kDown, TileAxis kAcross>
void Output(const OutputTile& given) {
  if constexpr (kDown.taps == 1) {
    OutputTile column = given;
    std::swap(column.height, column.width);
    column.map_width = 1;
    Output<kAcross, kDown>(column);
  } else {
    // A copy, which no store can change.
    const OutputTile tile = given;
    constexpr int kHeight = kDown.points();
    constexpr int kWidth = kAcross.points();
    for (int64_t c = 0; c < tile.channels; c += kLanes) {
      const int64_t count = tile.channels - c;
      Vector rows[kHeight][kAcross.outputs];
      const float* point = tile.points.data + c;
      for (auto& row : rows) {
        Vector line[kWidth];
        INFERRY_EACH(x, kWidth) {
          line[x] = Read(point);
          point += tile.points.stride;
        }
        FromPoints(line, row);
      }
      const Vector bias = Read(tile.bias + c);
      for (int x = 0; x < (kAcross.outputs == 1 ? 1 : tile.width); ++x) {
        Vector line[kHeight];
        Vector result[kDown.outputs];
        INFERRY_EACH(y, kHeight) line[y] = rows[y][x];
        FromPoints(line, result);
        INFERRY_EACH(y, kDown.outputs) result[y] = hn::Add(result[y], bias);
        ApplyRamp(tile.first, c, result);
        INFERRY_EACH(y, kDown.outputs) {
          if (y == tile.height) break;
          const int64_t pixel = y * tile.map_width + x;
          Vector value = result[y];
          if (tile.residual.data != nullptr) {
            value =
                hn::Add(value, ReadUpTo(count, tile.residual.row(pixel) + c));
          }
          WriteUpTo(count, Clamped(tile.last, value), tile.out.row(pixel) + c);
        }
      }
    }
  }
}

template <size_t... kShapes>
constexpr auto AllTransforms(std::index_sequence<kShapes...> /*shapes*/) {
  return std::array{Transforms{
      Input<kTileShapes[kShapes].down.points(),
            kTileShapes[kShapes].across.points()>,
      Output<kTileShapes[kShapes].down, kTileShapes[kShapes].across>}...};
}

Transforms TransformsOfTarget(int shape) {
  static constexpr auto kAll =
      AllTransforms(std::make_index_sequence<kTileShapes.size()>());
  return kAll[shape];
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(TransformsOfTarget);

Transforms TransformsOf(int shape) {
  return HWY_DYNAMIC_DISPATCH(TransformsOfTarget)(shape);
}

}  // namespace inferry::cpu::simd
#endif
