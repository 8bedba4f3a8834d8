#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/backends/reference/lines.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/resize_taps.h"
#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

// A box from a request must not buy unbounded work.
constexpr double kMaxSamplesPerBin = 1 << 16;

// Channels-last f64 feature maps, read between their pixels.
class Maps {
 public:
  Maps(Shape shape, std::vector<double> values)
      : shape_(std::move(shape)), values_(std::move(values)) {}

  double height() const { return static_cast<double>(shape_[1]); }
  double width() const { return static_cast<double>(shape_[2]); }

  // Adds `weight` times the bilinear sample to `sums`, or keeps the `largest`
  // of its four terms. Outside the map is zero.
  void Accumulate(int64_t picture, double y, double x, double weight,
                  bool largest, double* sums) const {
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        const bool inside =
            row >= 0 && row < height() && column >= 0 && column < width();
        if (!inside) {
          for (int64_t c = 0; c < shape_[3] && largest; ++c)
            sums[c] = std::max(sums[c], 0.0);
          continue;
        }
        const double share =
            weight * (1 - std::abs(y - row)) * (1 - std::abs(x - column));
        const int64_t pixel =
            (picture * shape_[1] + static_cast<int64_t>(row)) * shape_[2] +
            static_cast<int64_t>(column);
        const double* values = &values_[pixel * shape_[3]];
        for (int64_t c = 0; c < shape_[3] && largest; ++c)
          sums[c] = std::max(sums[c], share * values[c]);
        for (int64_t c = 0; c < shape_[3] && !largest; ++c)
          sums[c] += share * values[c];
      }
    }
  }

 private:
  Shape shape_;
  std::vector<double> values_;
};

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

// The pixels [first, second) of one bin. In f32, whose rounding moves borders.
std::pair<int64_t, int64_t> PixelsOfBin(float from, float to, float scale,
                                        int64_t bin, int64_t bins,
                                        int64_t extent) {
  const float start = std::round(from * scale);
  const float size = std::max(std::round(to * scale) - start + 1, 1.0F) /
                     static_cast<float>(bins);
  const auto inside = [&](float at) {
    return static_cast<int64_t>(std::fmin(std::fmax(double{start + at}, 0.0),
                                          static_cast<double>(extent)));
  };
  return {inside(std::floor(static_cast<float>(bin) * size)),
          inside(std::ceil(static_cast<float>(bin + 1) * size))};
}

}  // namespace

absl::Status Run(const op::Resize& op, In in, Out out) {
  ASSIGN_OR_RETURN(std::vector<double> values, Load<double>(in[0]));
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
    const auto resample = [&](const std::vector<double>& line,
                              std::vector<double>& result, Pacer& pacer) {
      return pacer.ForEach(size, kMoveWork * std::ssize(taps[size / 2]),
                           [&](int64_t i) {
                             result[i] = 0;
                             for (const ResizeTap& tap : taps[i])
                               result[i] += tap.weight * line[tap.index];
                           });
    };
    ASSIGN_OR_RETURN(values,
                     MapLines<double>(values, shape, axis, size, resample));
    shape = std::move(resized);
  }
  return Save(values, out[0]);
}

absl::Status Run(const op::RoiAlign& op, In in, Out out) {
  ASSIGN_OR_RETURN(std::vector<double> pixels, Load<double>(in[0]));
  const Maps maps(in[0].shape(), std::move(pixels));
  ASSIGN_OR_RETURN(const std::vector<double> boxes, Load<double>(in[1]));
  ASSIGN_OR_RETURN(std::vector<double> results, Filled<double>(out[0].size()));
  double* result = results.data();
  const double* box = boxes.data();
  Pacer pacer;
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
      const std::vector<double> ys = rows.Points(bin / op.width, maps.height());
      RETURN_IF_ERROR(pacer.Spend(
          kElementWork *
          static_cast<int64_t>(rows.samples + columns.samples + 1)));
      const double samples = rows.samples * columns.samples;
      // A point off the map counts as zero.
      if (op.largest && samples > 0 &&
          static_cast<double>(xs.size() * ys.size()) == samples) {
        std::fill_n(result, in[0].shape()[3],
                    -std::numeric_limits<double>::infinity());
      }
      for (const double y : ys) {
        for (const double x : xs) {
          maps.Accumulate(picture, y, x, op.largest ? 1 : 1 / samples,
                          op.largest, result);
          RETURN_IF_ERROR(pacer.Spend(4 * (kMoveWork + in[0].shape()[3])));
        }
      }
    }
    box += 4;
  }
  return Save(results, out[0]);
}

absl::Status Run(const op::RoiPool& op, In in, Out out) {
  const Shape& shape = in[0].shape();
  ASSIGN_OR_RETURN(const std::vector<double> maps, Load<double>(in[0]));
  ASSIGN_OR_RETURN(const std::vector<float> boxes, Load<float>(in[1]));
  ASSIGN_OR_RETURN(std::vector<double> results, Filled<double>(out[0].size()));
  double* result = results.data();
  const float* box = boxes.data();
  Pacer pacer;
  for (const int64_t picture : in[2].values<int64_t>()) {
    for (int64_t bin = 0; bin < op.height * op.width;
         ++bin, result += shape[3]) {
      RETURN_IF_ERROR(pacer.Spend(kElementWork));
      if (picture < 0 || picture >= shape[0]) continue;
      const auto [top, bottom] = PixelsOfBin(
          box[1], box[3], op.scale, bin / op.width, op.height, shape[1]);
      const auto [left, right] = PixelsOfBin(
          box[0], box[2], op.scale, bin % op.width, op.width, shape[2]);
      for (int64_t y = top; y < bottom; ++y) {
        for (int64_t x = left; x < right; ++x) {
          RETURN_IF_ERROR(pacer.Spend(shape[3]));
          const double* pixel =
              &maps[((picture * shape[1] + y) * shape[2] + x) * shape[3]];
          for (int64_t c = 0; c < shape[3]; ++c)
            result[c] = y == top && x == left ? pixel[c]
                                              : std::max(result[c], pixel[c]);
        }
      }
    }
    box += 4;
  }
  return Save(results, out[0]);
}

}  // namespace inferry::reference
