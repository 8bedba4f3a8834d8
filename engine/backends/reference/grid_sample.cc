#include <algorithm>
#include <cmath>

#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/resize_taps.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

constexpr double kCubicA = -0.75;

// Where the padding takes a coordinate. Zeros leave it outside.
double Padded(const op::GridSample& op, double pixel, double size) {
  const double low = op.align_corners ? 0 : -0.5;
  const double span = op.align_corners ? size - 1 : size;
  if (op.outside == PadMode::kReflect && span > 0)
    pixel = low + std::abs(std::remainder(pixel - low, 2 * span));
  return op.outside == PadMode::kConstant ? pixel
                                          : std::clamp(pixel, 0.0, size - 1);
}

// Extends each of `taps` by one more axis, into `wider`.
void AddAxis(const op::GridSample& op, double point, int64_t length,
             const std::vector<ResizeTap>& taps,
             std::vector<ResizeTap>& wider) {
  const auto size = static_cast<double>(length);
  double pixel = op.align_corners ? (point + 1) / 2 * (size - 1)
                                  : (point + 1) / 2 * size - 0.5;
  const auto add = [&](double at, double weight) {
    const bool inside = at >= 0 && at < size;
    if (!inside) return;
    for (const ResizeTap& tap : taps) {
      wider.push_back(
          {tap.index * length + static_cast<int64_t>(at), tap.weight * weight});
    }
  };
  wider.clear();
  // The cubic filter pads each pixel that it reads; the others, the point.
  const bool cubic = op.interpolation == Interpolation::kCubic;
  if (!cubic) pixel = Padded(op, pixel, size);
  if (op.interpolation == Interpolation::kNearest)
    return add(std::nearbyint(pixel), 1);
  for (int step = cubic ? -1 : 0; step <= (cubic ? 2 : 1); ++step) {
    const double at = std::floor(pixel) + step;
    // Far away, `at` no longer tells the steps apart.
    const double distance = step - (pixel - std::floor(pixel));
    add(cubic ? Padded(op, at, size) : at,
        FilterAt(op.interpolation, distance, kCubicA));
  }
}

}  // namespace

absl::Status Run(const op::GridSample& op, In in, Out out) {
  ASSIGN_OR_RETURN(const std::vector<double> maps, Load<double>(in[0]));
  ASSIGN_OR_RETURN(const std::vector<double> grid, Load<double>(in[1]));
  const Shape& shape = in[0].shape();
  const int axes = in[0].rank() - 2;
  const int64_t channels = shape.back();
  const int64_t points = Product(out[0].shape(), 1, axes + 1);
  ASSIGN_OR_RETURN(std::vector<double> results, Filled<double>(out[0].size()));
  std::vector<ResizeTap> taps;
  std::vector<ResizeTap> wider;
  Pacer pacer;
  for (int64_t i = 0; i < shape[0] * points; ++i) {
    taps = {{i / points, 1}};
    for (int axis = 1; axis <= axes; ++axis) {
      AddAxis(op, grid[(i + 1) * axes - axis], shape[axis], taps, wider);
      taps.swap(wider);
      RETURN_IF_ERROR(pacer.Spend(kElementWork));
    }
    for (const ResizeTap& tap : taps) {
      RETURN_IF_ERROR(pacer.Spend(kMoveWork + channels));
      for (int64_t c = 0; c < channels; ++c)
        results[i * channels + c] +=
            tap.weight * maps[tap.index * channels + c];
    }
  }
  return Save(results, out[0]);
}

}  // namespace inferry::reference
