// The transforms of Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks", at the points that products.h gives.

#include "engine/backends/cpu/simd/products.h"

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
HWY_INLINE Vector Scaled(float k, Vector a, Vector b) {
  return hn::MulAdd(Splat(k), a, b);
}

HWY_INLINE void ToPoints(const Vector (&d)[4], Vector (&t)[4]) {
  t[0] = hn::Sub(d[0], d[2]);
  t[1] = hn::Add(d[1], d[2]);
  t[2] = hn::Sub(d[2], d[1]);
  t[3] = hn::Sub(d[3], d[1]);
}

HWY_INLINE void ToPoints(const Vector (&d)[6], Vector (&t)[6]) {
  constexpr float kA = kNearPoint * kNearPoint;
  constexpr float kB = kFarPoint * kFarPoint;
  const Vector even_near = Scaled(-kB, d[2], d[4]);
  const Vector odd_near = Scaled(-kB, d[1], d[3]);
  const Vector even_far = Scaled(-kA, d[2], d[4]);
  const Vector odd_far = Scaled(-kA, d[1], d[3]);
  t[0] = Scaled(kA * kB, d[0], Scaled(-kA - kB, d[2], d[4]));
  t[1] = Scaled(kNearPoint, odd_near, even_near);
  t[2] = Scaled(-kNearPoint, odd_near, even_near);
  t[3] = Scaled(kFarPoint, odd_far, even_far);
  t[4] = Scaled(-kFarPoint, odd_far, even_far);
  t[5] = Scaled(kA * kB, d[1], Scaled(-kA - kB, d[3], d[5]));
}

HWY_INLINE void FromPoints(const Vector (&t)[4], Vector (&y)[2]) {
  y[0] = hn::Add(hn::Add(t[0], t[1]), t[2]);
  y[1] = hn::Add(hn::Sub(t[1], t[2]), t[3]);
}

HWY_INLINE void FromPoints(const Vector (&t)[6], Vector (&y)[4]) {
  constexpr float kA = kNearPoint * kNearPoint;
  constexpr float kB = kFarPoint * kFarPoint;
  const Vector sum_near = hn::Add(t[1], t[2]);
  const Vector gap_near = hn::Sub(t[1], t[2]);
  const Vector sum_far = hn::Add(t[3], t[4]);
  const Vector gap_far = hn::Sub(t[3], t[4]);
  y[0] = hn::Add(hn::Add(t[0], sum_near), sum_far);
  y[1] = Scaled(kFarPoint, gap_far, hn::Mul(Splat(kNearPoint), gap_near));
  y[2] = Scaled(kB, sum_far, hn::Mul(Splat(kA), sum_near));
  y[3] =
      Scaled(kB * kFarPoint, gap_far, Scaled(kA * kNearPoint, gap_near, t[5]));
}

template <int kSide>
HWY_INLINE void InputVector(const InputTile& tile, Matrix points, int64_t c,
                            int64_t count) {
  Vector columns[kSide][kSide];
  for (int x = 0; x < kSide; ++x) {
    Vector line[kSide];
    INFERRY_EACH(y, kSide) {
      line[y] = ReadUpTo(count, tile.pixels[y * kSide + x] + c);
    }
    ToPoints(line, columns[x]);
  }
  float* point = points.data + c;
  for (int y = 0; y < kSide; ++y) {
    Vector line[kSide];
    Vector result[kSide];
    INFERRY_EACH(x, kSide) line[x] = columns[x][y];
    ToPoints(line, result);
    INFERRY_EACH(x, kSide) {
      Write(result[x], point);
      point += points.stride;
    }
  }
}

template <int kSide>
void Input(const InputTile& tile) {
  const int64_t channels = tile.channels;
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) {
    InputVector<kSide>(tile, tile.points, c, kLanes);
  }
  if (c < channels) InputVector<kSide>(tile, tile.points, c, channels - c);
}

HWY_INLINE Vector Clamped(const Clamp& clamp, Vector x) {
  return clamp.applies ? Clip(x, Splat(clamp.low), Splat(clamp.high)) : x;
}

template <int kOutputs>
void Output(const OutputTile tile) {
  constexpr int kSide = kOutputs + 2;
  for (int64_t c = 0; c < tile.channels; c += kLanes) {
    const int64_t count = tile.channels - c;
    Vector rows[kSide][kOutputs];
    const float* point = tile.points.data + c;
    for (auto& row : rows) {
      Vector line[kSide];
      INFERRY_EACH(x, kSide) {
        line[x] = Read(point);
        point += tile.points.stride;
      }
      FromPoints(line, row);
    }
    const Vector bias = Read(tile.bias + c);
    for (int x = 0; x < tile.width; ++x) {
      Vector line[kSide];
      Vector result[kOutputs];
      INFERRY_EACH(y, kSide) line[y] = rows[y][x];
      FromPoints(line, result);
      INFERRY_EACH(y, kOutputs) {
        if (y == tile.height) break;
        const int64_t pixel = y * tile.map_width + x;
        Vector value = Clamped(tile.first, hn::Add(result[y], bias));
        if (tile.residual.data != nullptr) {
          value = Clamped(
              tile.last,
              hn::Add(value, ReadUpTo(count, tile.residual.row(pixel) + c)));
        }
        WriteUpTo(count, value, tile.out.row(pixel) + c);
      }
    }
  }
}

void InputLoop(int m, const InputTile& tile) {
  return m == 2 ? Input<4>(tile) : Input<6>(tile);
}

void OutputLoop(int m, const OutputTile& tile) {
  return m == 2 ? Output<2>(tile) : Output<4>(tile);
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(InputLoop);
HWY_EXPORT(OutputLoop);

void TransformInput(int m, const InputTile& tile) {
  HWY_DYNAMIC_DISPATCH(InputLoop)(m, tile);
}

void TransformOutput(int m, const OutputTile& tile) {
  HWY_DYNAMIC_DISPATCH(OutputLoop)(m, tile);
}

}  // namespace inferry::cpu::simd
#endif
