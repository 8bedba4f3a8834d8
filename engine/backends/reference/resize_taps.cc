#include "engine/backends/reference/resize_taps.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

// What a Pacer counts for making one tap.
constexpr int64_t kTapWork = 32;

// For the weights of an interpolation: in single precision, like the frameworks
// that train models.
float SourceOf(op::Resize::Coordinates coordinates, float x, float from,
               float to, float scale) {
  const float centred = (x + 0.5F) / scale - 0.5F;
  switch (coordinates) {
    case op::Resize::kHalfPixel:
      return centred;
    case op::Resize::kHalfPixelSymmetric:
      return from / 2 * (1 - to / (scale * from)) + centred;
    case op::Resize::kHalfPixelOrFirst:
      return to > 1 ? centred : 0;
    case op::Resize::kHalfPixelUnshifted:
      return (x + 0.5F) / scale;
    case op::Resize::kAlignCorners:
      return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case op::Resize::kAsymmetric:
      break;
  }
  return x / scale;
}

// A scale as a ratio of whole numbers.
struct Fraction {
  double above;
  double below;
};

// The first convergent of `scale` that rounds to it: 3/10 for 0.3F, which is
// what its author meant.
Fraction FractionOf(float scale) {
  constexpr int kMostTerms = 40;
  Fraction last = {1, 0};
  Fraction before = {0, 1};
  double rest = scale;
  for (int i = 0; i < kMostTerms; ++i) {
    const double whole = std::floor(rest);
    before = std::exchange(last, {whole * last.above + before.above,
                                  whole * last.below + before.below});
    if (static_cast<float>(last.above / last.below) == scale) return last;
    if (rest == whole) break;
    rest = 1 / (rest - whole);
  }
  return {scale, 1};
}

// SourceOf as one division of whole numbers, so that a tie comes out as one.
double ExactSourceOf(op::Resize::Coordinates coordinates, double x, double from,
                     double to, const Fraction& scale) {
  const auto [p, q] = scale;
  const double centred = (2 * x + 1) * q - p;
  switch (coordinates) {
    case op::Resize::kHalfPixel:
      return centred / (2 * p);
    case op::Resize::kHalfPixelSymmetric:
      return (from * p - to * q + centred) / (2 * p);
    case op::Resize::kHalfPixelOrFirst:
      return to > 1 ? centred / (2 * p) : 0;
    case op::Resize::kHalfPixelUnshifted:
      return (2 * x + 1) * q / (2 * p);
    case op::Resize::kAlignCorners:
      return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case op::Resize::kAsymmetric:
      break;
  }
  return x * q / p;
}

double Round(op::Resize::Rounding rounding, double x) {
  switch (rounding) {
    case op::Resize::kHalfDown:
      return std::ceil(x - 0.5);
    case op::Resize::kHalfUp:
      return std::floor(x + 0.5);
    case op::Resize::kUp:
      return std::ceil(x);
    case op::Resize::kDown:
      break;
  }
  return std::floor(x);
}

absl::StatusOr<ResizeTaps> NearestTaps(const op::Resize& op, int64_t from,
                                       int64_t to, std::optional<float> scale) {
  const auto input = static_cast<double>(from);
  const auto output = static_cast<double>(to);
  const Fraction ratio = scale ? FractionOf(*scale) : Fraction{output, input};
  ResizeTaps taps;
  taps.Reserve(to, to);
  Pacer pacer;
  for (int64_t i = 0; i < to; ++i) {
    const double nearest =
        Round(op.rounding, ExactSourceOf(op.coordinates, static_cast<double>(i),
                                         input, output, ratio));
    taps.Add({static_cast<int64_t>(std::clamp(nearest, 0.0, input - 1)), 1});
    taps.EndList();
    RETURN_IF_ERROR(pacer.Spend(kTapWork));
  }
  return taps;
}

std::vector<ResizeTap> TapsAround(const op::Resize& op, double source,
                                  int64_t size, double scale) {
  const auto clamp = [size](int64_t index) {
    return std::clamp<int64_t>(index, 0, size - 1);
  };
  const double squeeze = op.antialias ? std::min(scale, 1.0) : 1;
  const double reach =
      (op.interpolation == Interpolation::kLinear ? 1 : 2) / squeeze;
  std::vector<ResizeTap> taps;
  double total = 0;
  const auto last = static_cast<int64_t>(std::floor(source + reach));
  for (auto index = static_cast<int64_t>(std::ceil(source - reach));
       index <= last; ++index) {
    const double weight =
        FilterAt(op.interpolation,
                 (static_cast<double>(index) - source) * squeeze, op.cubic_a);
    if (weight == 0 || (op.exclude_outside && clamp(index) != index)) continue;
    taps.push_back({clamp(index), weight});
    total += weight;
  }
  for (ResizeTap& tap : taps) tap.weight /= total;
  return taps;
}

}  // namespace

double FilterAt(Interpolation interpolation, double distance, double a) {
  const double d = std::abs(distance);
  if (interpolation == Interpolation::kLinear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

absl::StatusOr<ResizeTaps> TapsForAxis(const op::Resize& op, int64_t from,
                                       int64_t to, std::optional<float> scale) {
  const auto input = static_cast<float>(from);
  const auto output = static_cast<float>(to);
  const float ratio = scale.value_or(output / input);
  const bool fits =
      ratio * input >= output / 2 && ratio * input <= 2 * output + 1;
  if (!fits) {
    return Invalid("scale ", ratio, " does not turn size ", from, " into ", to);
  }
  const bool stays = ratio == 1 && from == to;
  if (op.interpolation == Interpolation::kNearest && !stays)
    return NearestTaps(op, from, to, scale);
  ResizeTaps taps;
  taps.Reserve(to, to * (op.interpolation == Interpolation::kCubic ? 4 : 2));
  Pacer pacer;
  for (int64_t i = 0; i < to; ++i) {
    if (stays) {
      taps.Add({i, 1});
    } else {
      const float source =
          SourceOf(op.coordinates, static_cast<float>(i), input, output, ratio);
      for (const ResizeTap& tap : TapsAround(op, source, from, ratio))
        taps.Add(tap);
    }
    taps.EndList();
    RETURN_IF_ERROR(pacer.Spend(kTapWork * std::ssize(taps[i])));
  }
  return taps;
}

}  // namespace inferry::reference
