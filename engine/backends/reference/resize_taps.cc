#include "engine/backends/reference/resize_taps.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status.h"

namespace inferry::reference {
namespace {

// In single precision, like the frameworks that train models: on a tie, the
// last bit decides which pixel is nearest.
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

std::vector<ResizeTap> TapsAround(const op::Resize& op, double source,
                                  int64_t size, double scale) {
  const auto clamp = [size](int64_t index) {
    return std::clamp<int64_t>(index, 0, size - 1);
  };
  if (op.interpolation == Interpolation::kNearest) {
    return {{clamp(static_cast<int64_t>(Round(op.rounding, source))), 1}};
  }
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
  ResizeTaps taps;
  for (int64_t i = 0; i < to; ++i) {
    if (ratio == 1 && from == to) {
      taps.push_back({{i, 1}});
    } else {
      taps.push_back(TapsAround(
          op,
          SourceOf(op.coordinates, static_cast<float>(i), input, output, ratio),
          from, ratio));
    }
  }
  return taps;
}

}  // namespace inferry::reference
