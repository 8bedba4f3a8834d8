#include <algorithm>
#include <cmath>

#include "engine/backends/reference/lines.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/resize_taps.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {
namespace {

// A box from a request must not buy unbounded work.
constexpr double kMaxSamplesPerBin = 1 << 16;

// Channels-last f64 feature maps, read between their pixels.
class Maps {
 public:
  explicit Maps(const Tensor& tensor)
      : shape_(tensor.shape()), values_(ToVector<double>(tensor)) {}

  double height() const { return static_cast<double>(shape_[1]); }
  double width() const { return static_cast<double>(shape_[2]); }

  // Adds `weight` times the bilinear sample to `sums`. Outside the map is zero.
  void Accumulate(int64_t picture, double y, double x, double weight,
                  double* sums) const {
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        const bool inside =
            row >= 0 && row < height() && column >= 0 && column < width();
        if (!inside) continue;
        const double share =
            weight * (1 - std::abs(y - row)) * (1 - std::abs(x - column));
        const int64_t pixel =
            (picture * shape_[1] + static_cast<int64_t>(row)) * shape_[2] +
            static_cast<int64_t>(column);
        for (int64_t c = 0; c < shape_[3]; ++c)
          sums[c] += share * values_[pixel * shape_[3] + c];
      }
    }
  }

 private:
  Shape shape_;
  std::vector<double> values_;
};

double GridToPixel(const op::GridSample& op, double point, double size) {
  const double low = op.align_corners ? 0 : -0.5;
  const double span = op.align_corners ? size - 1 : size;
  double pixel = low + (point + 1) / 2 * span;
  if (op.outside == PadMode::kReflect && span > 0)
    pixel = low + std::abs(std::remainder(pixel - low, 2 * span));
  if (op.outside != PadMode::kConstant)
    pixel = std::clamp(pixel, 0.0, size - 1);
  return op.interpolation == Interpolation::kNearest ? std::nearbyint(pixel)
                                                     : pixel;
}

// How one axis of a box divides into bins and sample points.
struct Bins {
  Bins(const op::RoiAlign& op, double from, double to, int64_t count)
      : start(from * op.scale - (op.half_pixel ? 0.5 : 0)) {
    const double length = (to - from) * op.scale;
    size = (op.half_pixel ? length : std::max(length, 1.0)) /
           static_cast<double>(count);
    samples = op.samples > 0 ? static_cast<double>(op.samples)
                             : std::max(std::ceil(size), 0.0);
  }

  // The points of `bin` that fall on a map of `extent`, or within a pixel of
  // it.
  std::vector<double> Points(int64_t bin, double extent) const {
    std::vector<double> points;
    for (int i = 0; i < samples; ++i) {
      const double point =
          start + size * (static_cast<double>(bin) + (i + 0.5) / samples);
      if (point >= -1 && point <= extent)
        points.push_back(std::clamp(point, 0.0, extent - 1));
    }
    return points;
  }

  double start;
  double size;
  double samples;
};

}  // namespace

absl::Status Run(const op::Resize& op, In in, Out out) {
  std::vector<double> values = ToVector<double>(in[0]);
  Shape shape = in[0].shape();
  for (int axis = 0; axis < in[0].rank(); ++axis) {
    const int64_t size = out[0].shape()[axis];
    const auto scale = in.size() > 1
                           ? std::optional(in[1].values<float>()[axis])
                           : std::nullopt;
    if (size == shape[axis] && scale.value_or(1) == 1) continue;
    ASSIGN_OR_RETURN(const ResizeTaps taps,
                     TapsForAxis(op, shape[axis], size, scale));
    Shape resized = shape;
    resized[axis] = size;
    RETURN_IF_ERROR(CheckedElementCount(resized).status());
    values = MapLines<double>(values, shape, axis, size,
                              [&](const std::vector<double>& line) {
                                std::vector<double> result(size);
                                for (int64_t i = 0; i < size; ++i) {
                                  for (const ResizeTap& tap : taps[i])
                                    result[i] += tap.weight * line[tap.index];
                                }
                                return result;
                              });
    shape = std::move(resized);
  }
  Store<double>(values, out[0]);
  return absl::OkStatus();
}

absl::Status Run(const op::GridSample& op, In in, Out out) {
  const Maps maps(in[0]);
  const std::vector<double> grid = ToVector<double>(in[1]);
  const int64_t channels = out[0].shape()[3];
  const int64_t points = Product(out[0].shape(), 1, 3);
  std::vector<double> results(out[0].size());
  for (int64_t i = 0; i < std::ssize(grid) / 2; ++i) {
    maps.Accumulate(i / points, GridToPixel(op, grid[2 * i + 1], maps.height()),
                    GridToPixel(op, grid[2 * i], maps.width()), 1,
                    &results[i * channels]);
  }
  Store<double>(results, out[0]);
  return absl::OkStatus();
}

absl::Status Run(const op::RoiAlign& op, In in, Out out) {
  const Maps maps(in[0]);
  const std::vector<double> boxes = ToVector<double>(in[1]);
  std::vector<double> results(out[0].size());
  double* result = results.data();
  const double* box = boxes.data();
  for (const int64_t picture : in[2].values<int64_t>()) {
    if (picture < 0 || picture >= in[0].shape()[0])
      return Invalid("a box names picture ", picture, " of ", in[0].shape()[0]);
    const Bins columns(op, box[0], box[2], op.width);
    const Bins rows(op, box[1], box[3], op.height);
    if (!((rows.samples + 1) * (columns.samples + 1) <= kMaxSamplesPerBin)) {
      return Invalid("a box needs more than ", kMaxSamplesPerBin,
                     " samples a bin");
    }
    for (int64_t bin = 0; bin < op.height * op.width;
         ++bin, result += in[0].shape()[3]) {
      const std::vector<double> xs =
          columns.Points(bin % op.width, maps.width());
      for (const double y : rows.Points(bin / op.width, maps.height())) {
        for (const double x : xs)
          maps.Accumulate(picture, y, x, 1 / (rows.samples * columns.samples),
                          result);
      }
    }
    box += 4;
  }
  Store<double>(results, out[0]);
  return absl::OkStatus();
}

}  // namespace inferry::reference
