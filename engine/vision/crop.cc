#include "engine/vision/crop.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/vision/orientation.h"
#include "engine/vision/polygons.h"
#include "engine/vision/sampling.h"

namespace inferry {
namespace {

Projection Shift(double x, double y) { return {{1, 0, x, 0, 1, y, 0, 0, 1}}; }

// `first`, and then `second`.
Projection Then(const Projection& first, const Projection& second) {
  Projection both = {{}};
  for (size_t i = 0; i < both.m.size(); ++i) {
    for (size_t k = 0; k < 3; ++k)
      both.m[i] += second.m[i / 3 * 3 + k] * first.m[3 * k + i % 3];
  }
  return both;
}

// Takes the corners of `size`, clockwise from the top left, to `to`.
Projection OntoQuadrilateral(Size size, const Quadrilateral& to) {
  const auto& [a, b, c, d] = to;
  const double skew_x = double{a.x} - b.x + c.x - d.x;
  const double skew_y = double{a.y} - b.y + c.y - d.y;
  const double area =
      (double{b.x} - c.x) * (d.y - c.y) - (double{d.x} - c.x) * (b.y - c.y);
  const double g =
      area == 0 ? 0 : (skew_x * (d.y - c.y) - skew_y * (d.x - c.x)) / area;
  const double h =
      area == 0 ? 0 : (skew_y * (b.x - c.x) - skew_x * (b.y - c.y)) / area;
  const Projection of_square = {{b.x * (g + 1) - a.x, d.x * (h + 1) - a.x, a.x,
                                 b.y * (g + 1) - a.y, d.y * (h + 1) - a.y, a.y,
                                 g, h, 1}};
  return Then({{1.0 / size.width, 0, 0, 0, 1.0 / size.height, 0, 0, 0, 1}},
              of_square);
}

// Whether it is an upright rectangle of whole pixels inside the picture.
bool IsPlainBox(const Quadrilateral& corners, Size picture) {
  const Box box = ClipTo(picture, BoundsOf(corners));
  const Quadrilateral plain = {{{box.x_min, box.y_min},
                                {box.x_max, box.y_min},
                                {box.x_max, box.y_max},
                                {box.x_min, box.y_max}}};
  return std::ranges::equal(corners, plain, [](Point a, Point b) {
    return a.x == std::round(b.x) && a.y == std::round(b.y);
  });
}

}  // namespace

Point Projection::operator()(double x, double y) const {
  const double scale = 1 / (m[6] * x + m[7] * y + m[8]);
  // Unlike std::clamp, fmax and fmin take a NaN.
  const auto finite = [](double value) {
    constexpr double kFar = 1e7;
    return static_cast<float>(std::fmin(std::fmax(value, -kFar), kFar));
  };
  return {finite((m[0] * x + m[1] * y + m[2]) * scale),
          finite((m[3] * x + m[4] * y + m[5]) * scale)};
}

// Any multiple of a matrix is the same projection, so the adjugate will do.
Projection Projection::Inverse() const {
  Projection inverse;
  const auto at = [&](size_t row, size_t column) {
    return m[row % 3 * 3 + column % 3];
  };
  for (size_t i = 0; i < m.size(); ++i) {
    const size_t row = i % 3;
    const size_t column = i / 3;
    inverse.m[i] = at(row + 1, column + 1) * at(row + 2, column + 2) -
                   at(row + 1, column + 2) * at(row + 2, column + 1);
  }
  return inverse;
}

Crop::Crop(Source source, Size size, Projection to_source, Sampling sampling)
    : source_(std::move(source)),
      size_(size),
      to_source_(to_source),
      sampling_(sampling) {}

Crop Crop::Whole(Source source) {
  const Size size = source->size;
  return {std::move(source), size, {}, Sampling::kCopy};
}

Crop Crop::OfBox(Source source, const Box& box, float margin) {
  const auto pixels = [&](float low, float high, int limit) {
    const float more = (high - low) * margin;
    const int begin =
        std::clamp(static_cast<int>(std::nearbyint(low - more)), 0, limit - 1);
    return std::pair(begin,
                     std::clamp(static_cast<int>(std::nearbyint(high + more)),
                                begin + 1, limit) -
                         begin);
  };
  const auto [left, width] = pixels(box.x_min, box.x_max, source->size.width);
  const auto [top, height] = pixels(box.y_min, box.y_max, source->size.height);
  return {
      std::move(source), {width, height}, Shift(left, top), Sampling::kCopy};
}

Crop Crop::OfPolygon(Source source, const Quadrilateral& corners,
                     float margin) {
  Quadrilateral at = FromTopLeft(corners);
  const Point centre = {(at[0].x + at[2].x) / 2, (at[0].y + at[2].y) / 2};
  for (Point& corner : at) {
    corner.x += 2 * margin * (corner.x - centre.x);
    corner.y += 2 * margin * (corner.y - centre.y);
  }
  if (IsPlainBox(at, source->size))
    return OfBox(std::move(source), BoundsOf(at), 0);
  const double width = std::max(Distance(at[0], at[1]), Distance(at[2], at[3]));
  const double height =
      std::max(Distance(at[0], at[3]), Distance(at[1], at[2]));
  // One that reaches far outside the picture has no more to show than that.
  const double shrink =
      std::fmin(1, std::sqrt(2 * static_cast<double>(source->size.area()) /
                             (width * height)));
  const auto side = [&](double length) {
    return static_cast<int>(
        std::fmin(std::fmax(length * shrink, 1), kMaxPictureSide));
  };
  const Size size = {side(width), side(height)};
  return {std::move(source), size, OntoQuadrilateral(size, at),
          Sampling::kBicubic};
}

// As complex numbers, the least-squares similarity is a product and a sum.
Crop Crop::OfFace(Source source,
                  std::span<const Keypoint, kFaceLandmarks> landmarks,
                  Size size) {
  using Complex = std::complex<double>;
  constexpr double kTemplateSide = 112;
  constexpr std::array<Complex, kFaceLandmarks> kTemplate = {
      {{38.2946, 51.6963},
       {73.5318, 51.5014},
       {56.0252, 71.7366},
       {41.5493, 92.3655},
       {70.7299, 92.2041}}};
  std::array<Complex, kFaceLandmarks> from;
  std::array<Complex, kFaceLandmarks> to;
  Complex from_mean;
  Complex to_mean;
  for (size_t i = 0; i < kFaceLandmarks; ++i) {
    from[i] = {landmarks[i].place.x, landmarks[i].place.y};
    // A narrower input loses as much on both sides.
    to[i] = kTemplate[i] * (size.height / kTemplateSide) +
            (size.width - size.height) / 2.0;
    from_mean += from[i] / double{kFaceLandmarks};
    to_mean += to[i] / double{kFaceLandmarks};
  }
  Complex product;
  double spread = 0;
  for (size_t i = 0; i < kFaceLandmarks; ++i) {
    product += std::conj(from[i] - from_mean) * (to[i] - to_mean);
    spread += std::norm(from[i] - from_mean);
  }
  const Complex back = spread / product;
  const Complex shift = from_mean - back * to_mean;
  return {std::move(source),
          size,
          {{back.real(), -back.imag(), shift.real(), back.imag(), back.real(),
            shift.imag(), 0, 0, 1}},
          Sampling::kBilinearOnBlack};
}

RowFormat Crop::format() const {
  constexpr std::array kOrientations = {1, 8, 3, 6};
  return {size_, kOrientations[quarter_turns_]};
}

Size Crop::size() const { return UprightSize(size_, format().orientation); }

absl::Status Crop::ReadRows(PixelRowSink sink) const {
  if (sampling_ == Sampling::kCopy) {
    const Point corner = to_source_(0, 0);
    for (int y = 0; y < size_.height; ++y) {
      RETURN_IF_ERROR(sink(source_->row(static_cast<int>(corner.y) + y) +
                           3 * static_cast<int64_t>(corner.x)));
    }
    return absl::OkStatus();
  }
  const auto sample =
      sampling_ == Sampling::kBicubic ? SampleBicubic : SampleBilinearOnBlack;
  std::vector<uint8_t> row(size_t{3} * size_.width);
  for (int y = 0; y < size_.height; ++y) {
    for (int x = 0; x < size_.width; ++x)
      sample(*source_, to_source_(x, y), &row[size_t{3} * x]);
    RETURN_IF_ERROR(sink(row.data()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Crop::Source> Crop::Cut() const {
  if (sampling_ == Sampling::kCopy && quarter_turns_ == 0 &&
      size_ == source_->size)
    return source_;
  ASSIGN_OR_RETURN(
      Picture picture,
      GatherRows(format(), [&](PixelRowSink sink) { return ReadRows(sink); }));
  return std::make_shared<const Picture>(std::move(picture));
}

Projection Crop::TurnedToSource() const {
  const double width = size_.width;
  const double height = size_.height;
  const std::array<Projection, 4> turns = {
      {{},
       {{0, -1, width, 1, 0, 0, 0, 0, 1}},
       {{-1, 0, width, 0, -1, height, 0, 0, 1}},
       {{0, 1, 0, -1, 0, height, 0, 0, 1}}}};
  return Then(turns[quarter_turns_], to_source_);
}

absl::StatusOr<Mask> Crop::MaskInSource(const Mask& mask,
                                        const Box& bounds) const {
  const auto [width, height] = mask.size;
  std::vector<bool> is_inside(mask.size.area());
  ForEachRun(mask, [&](ColumnRun run) {
    std::fill_n(is_inside.begin() + int64_t{run.x} * mask.size.height + run.top,
                run.bottom - run.top, true);
  });
  const Projection from_source = TurnedToSource().Inverse();
  // A mask may reach a pixel past its box.
  const int top = std::max(static_cast<int>(bounds.y_min) - 1, 0);
  const int right =
      std::min(static_cast<int>(bounds.x_max) + 2, source_->size.width);
  const int bottom =
      std::min(static_cast<int>(bounds.y_max) + 2, source_->size.height);
  MaskWriter moved(source_->size);
  Pacer pacer;
  for (int x = std::max(static_cast<int>(bounds.x_min) - 1, 0); x < right;
       ++x) {
    for (int y = top; y < bottom; ++y) {
      const Point place = from_source(x + 0.5, y + 0.5);
      const auto column = static_cast<int64_t>(std::floor(place.x));
      const auto row = static_cast<int64_t>(std::floor(place.y));
      if (column >= 0 && column < width && row >= 0 && row < height &&
          is_inside[column * height + row])
        moved.Add({x, y, y + 1});
    }
    RETURN_IF_ERROR(pacer.Spend(int64_t{8} * (bottom - top)));
  }
  return std::move(moved).Finish();
}

absl::Status Crop::MapToSource(Detection& found) const {
  const Projection map = TurnedToSource();
  const auto [left, top, right, bottom] = found.box;
  found.box =
      ClipTo(source_->size,
             BoundsOf(std::array{map(left, top), map(right, top),
                                 map(right, bottom), map(left, bottom)}));
  for (Keypoint& keypoint : found.keypoints)
    keypoint.place = map(keypoint.place.x, keypoint.place.y);
  if (found.polygon) {
    for (Point& corner : *found.polygon) corner = map(corner.x, corner.y);
  }
  if (found.mask) {
    ASSIGN_OR_RETURN(found.mask, MaskInSource(*found.mask, found.box));
  }
  for (Detection& inner : found.detections) RETURN_IF_ERROR(MapToSource(inner));
  return absl::OkStatus();
}

}  // namespace inferry
