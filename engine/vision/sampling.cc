#include "engine/vision/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace inferry {
namespace {

template <size_t kCount>
struct AxisTaps {
  std::array<int, kCount> pixels;
  std::array<float, kCount> weights;
};

// Keys' cubic with a = -0.75.
AxisTaps<4> CubicTaps(float at, int limit) {
  constexpr float kA = -0.75F;
  const float whole = std::floor(at);
  const float t = at - whole;
  const float s = 1 - t;
  AxisTaps<4> taps = {
      .weights = {kA * t * s * s, ((kA + 2) * t - (kA + 3)) * t * t + 1,
                  ((kA + 2) * s - (kA + 3)) * s * s + 1, kA * s * t * t}};
  for (int i = 0; i < 4; ++i)
    taps.pixels[i] = std::clamp(static_cast<int>(whole) + i - 1, 0, limit - 1);
  return taps;
}

AxisTaps<2> LinearTaps(float at, int limit) {
  const float whole = std::floor(at);
  AxisTaps<2> taps = {.weights = {1 - (at - whole), at - whole}};
  for (int i = 0; i < 2; ++i) {
    const int pixel = static_cast<int>(whole) + i;
    taps.pixels[i] = std::clamp(pixel, 0, limit - 1);
    if (taps.pixels[i] != pixel) taps.weights[i] = 0;
  }
  return taps;
}

template <size_t kCount>
void Blend(const Picture& picture, const AxisTaps<kCount>& across,
           const AxisTaps<kCount>& down, uint8_t* rgb) {
  std::array<float, 3> sums = {0.5F, 0.5F, 0.5F};
  for (size_t y = 0; y < kCount; ++y) {
    const uint8_t* row = picture.row(down.pixels[y]);
    for (size_t x = 0; x < kCount; ++x) {
      const float weight = down.weights[y] * across.weights[x];
      const uint8_t* pixel = row + int64_t{3} * across.pixels[x];
      for (size_t c = 0; c < sums.size(); ++c)
        sums[c] += weight * static_cast<float>(pixel[c]);
    }
  }
  for (size_t c = 0; c < sums.size(); ++c)
    rgb[c] = static_cast<uint8_t>(std::clamp(sums[c], 0.F, 255.F));
}

}  // namespace

void SampleBicubic(const Picture& picture, Point at, uint8_t* rgb) {
  Blend(picture, CubicTaps(at.x, picture.size.width),
        CubicTaps(at.y, picture.size.height), rgb);
}

void SampleBilinearOnBlack(const Picture& picture, Point at, uint8_t* rgb) {
  Blend(picture, LinearTaps(at.x, picture.size.width),
        LinearTaps(at.y, picture.size.height), rgb);
}

}  // namespace inferry
