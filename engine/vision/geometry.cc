#include "engine/vision/geometry.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status.h"

namespace inferry {
namespace {

// Sizes are rounded as in the code that each mode's models were trained with,
// because one pixel moves every feature.
int Truncated(double side) { return std::max(1, static_cast<int>(side)); }
int Rounded(double side) { return Truncated(std::nearbyint(side)); }

// Ultralytics rounds, and YOLOX truncates.
Size FitInside(Size picture, Size input, int (*to_side)(double)) {
  const double scale =
      std::min(static_cast<double>(input.width) / picture.width,
               static_cast<double>(input.height) / picture.height);
  return {to_side(picture.width * scale), to_side(picture.height * scale)};
}

// As transformers does it.
Size ScaleShortSide(Size picture, int short_side, int max_long_side) {
  const double shorter = std::min(picture.width, picture.height);
  const double longer = std::max(picture.width, picture.height);
  double target = short_side;
  if (max_long_side > 0 && longer / shorter * target > max_long_side) {
    target = max_long_side * shorter / longer;
  }
  if (std::nearbyint(target) == shorter) return picture;
  const int long_side = Truncated(target * longer / shorter);
  return picture.width < picture.height ? Size{Rounded(target), long_side}
                                        : Size{long_side, Rounded(target)};
}

// RapidOCR's sizes for a page.
constexpr int kPageMultiple = 32;
constexpr int kLeastPageHeight = 30;
constexpr int kWidestPageAspect = 8;

Size ScalePage(Size page, double scale) {
  const auto side = [&](int pixels) {
    // Past any input that is allowed, and far from overflow.
    const double scaled = std::min(pixels * scale, double{kMaxInputPixels});
    return Rounded(std::trunc(scaled) / kPageMultiple) * kPageMultiple;
  };
  return {side(page.width), side(page.height)};
}

// A low strip is padded above and below, or it would be enlarged too far.
void PlacePage(const ImageSpec& spec, Geometry& geometry) {
  Size page = geometry.picture;
  const double longer = std::max(page.width, page.height);
  if (spec.max_long_side > 0 && longer > spec.max_long_side)
    page = ScalePage(page, spec.max_long_side / longer);
  if (const double side = std::min(page.width, page.height);
      side < kLeastPageHeight)
    page = ScalePage(page, kLeastPageHeight / side);
  int margin = 0;
  if (page.height <= kLeastPageHeight ||
      page.width > kWidestPageAspect * page.height) {
    const int height =
        2 * std::max(page.width / kWidestPageAspect, kLeastPageHeight);
    margin = (height - page.height) / 2;
  }
  page.height += 2 * margin;
  const double shorter = std::min(page.width, page.height);
  double scale = std::max(spec.short_side / shorter, 1.0);
  // Unlike in RapidOCR, a sliver costs no more than the largest page.
  const double most_side = spec.max_long_side + kPageMultiple;
  if (spec.max_long_side > 0)
    scale = std::min(scale,
                     most_side / std::sqrt(static_cast<double>(page.area())));
  geometry.input = ScalePage(page, scale);
  geometry.top =
      static_cast<int>(int64_t{margin} * geometry.input.height / page.height);
  geometry.resized = {geometry.input.width,
                      geometry.input.height - 2 * geometry.top};
}

// As PaddleOCR places a line that is alone in its batch.
void PlaceLine(const ImageSpec& spec, Geometry& geometry) {
  const double aspect =
      static_cast<double>(geometry.picture.width) / geometry.picture.height;
  const double width =
      std::min<double>(spec.height * aspect, spec.max_long_side);
  geometry.input = {std::max(spec.width, Truncated(width)), spec.height};
  geometry.resized = {
      std::min(Truncated(std::ceil(width)), geometry.input.width), spec.height};
}

Size RoundedDown(Size size, int multiple) {
  if (multiple == 0) return size;
  return {std::max(size.width / multiple, 1) * multiple,
          std::max(size.height / multiple, 1) * multiple};
}

Size ResizedSize(const ImageSpec& spec, Size picture) {
  const Size input = {spec.width, spec.height};
  switch (spec.resize) {
    case ResizeMode::kNone:
    case ResizeMode::kTextPage:
    case ResizeMode::kTextLine:
      break;
    case ResizeMode::kStretch:
      return input;
    case ResizeMode::kLetterbox:
      return FitInside(picture, input, Rounded);
    case ResizeMode::kLetterboxTopLeft:
      return FitInside(picture, input, Truncated);
    case ResizeMode::kShortSide:
    case ResizeMode::kCenterCrop:
      if (spec.short_side > 0) {
        return ScaleShortSide(picture, spec.short_side, spec.max_long_side);
      }
      if (spec.resize == ResizeMode::kShortSide) {
        return ScaleShortSide(picture, std::min(picture.width, picture.height),
                              spec.max_long_side);
      }
      if (spec.stretch_width > 0)
        return {spec.stretch_width, spec.stretch_height};
  }
  return picture;
}

Size InputSize(const ImageSpec& spec, Size resized) {
  if (spec.width == 0) {
    const int less = std::max(spec.pad_multiple - 1, 0);
    return RoundedDown({resized.width + less, resized.height + less},
                       spec.pad_multiple);
  }
  if (spec.pad_multiple == 0) return {spec.width, spec.height};
  return {resized.width + (spec.width - resized.width) % spec.pad_multiple,
          resized.height + (spec.height - resized.height) % spec.pad_multiple};
}

int FloorHalf(int value) { return value >> 1; }

// torchvision pads a picture that is too small with the lesser half first.
int CropOffset(const ImageSpec& spec, int excess) {
  if (!spec.round_crop) return FloorHalf(excess);
  return excess < 0 ? excess / 2
                    : static_cast<int>(std::nearbyint(excess / 2.0));
}

}  // namespace

Rect Geometry::Covered() const {
  const int x = std::max(left, 0);
  const int y = std::max(top, 0);
  return {x,
          y,
          {std::min(left + resized.width, input.width) - x,
           std::min(top + resized.height, input.height) - y}};
}

absl::StatusOr<Geometry> PlacePicture(const ImageSpec& spec, Size picture) {
  const Size resized =
      RoundedDown(ResizedSize(spec, picture), spec.side_multiple);
  Geometry geometry = {picture, resized, InputSize(spec, resized)};
  if (spec.resize == ResizeMode::kTextPage) PlacePage(spec, geometry);
  if (spec.resize == ResizeMode::kTextLine) PlaceLine(spec, geometry);
  const Size input = geometry.input;
  if (spec.resize == ResizeMode::kNone && input != picture) {
    return Invalid("the picture has ", picture.width, "x", picture.height,
                   " pixels, but the model takes ", input.width, "x",
                   input.height, " and its image.resize is none");
  }
  if (input.area() > kMaxInputPixels) {
    return Invalid("the ", picture.width, "x", picture.height,
                   " picture would make an input of ", input.width, "x",
                   input.height, " pixels; the limit is ", kMaxInputPixels);
  }
  if (spec.resize == ResizeMode::kLetterbox) {
    geometry.left = FloorHalf(input.width - resized.width);
    geometry.top = FloorHalf(input.height - resized.height);
  } else if (spec.resize == ResizeMode::kCenterCrop) {
    geometry.left = -CropOffset(spec, resized.width - input.width);
    geometry.top = -CropOffset(spec, resized.height - input.height);
  }
  return geometry;
}

Box ToPicturePixels(const Box& box, BoxUnits units, const Geometry& geometry) {
  const auto map = [&](double value, int Size::* side, int offset) {
    if (units == BoxUnits::kPicturePixels) value /= geometry.picture.*side;
    if (units != BoxUnits::kInputPixels) value *= geometry.input.*side;
    return static_cast<float>((value - offset) * geometry.picture.*side /
                              geometry.resized.*side);
  };
  return {map(box.x_min, &Size::width, geometry.left),
          map(box.y_min, &Size::height, geometry.top),
          map(box.x_max, &Size::width, geometry.left),
          map(box.y_max, &Size::height, geometry.top)};
}

Point ToPicturePixels(Point point, BoxUnits units, const Geometry& geometry) {
  const Box box =
      ToPicturePixels(Box{point.x, point.y, point.x, point.y}, units, geometry);
  return {box.x_min, box.y_min};
}

Box ClipTo(Size size, const Box& box) {
  const auto clip = [](float a, float b, int limit) {
    return std::minmax({std::clamp(a, 0.F, static_cast<float>(limit)),
                        std::clamp(b, 0.F, static_cast<float>(limit))});
  };
  const auto [x_min, x_max] = clip(box.x_min, box.x_max, size.width);
  const auto [y_min, y_max] = clip(box.y_min, box.y_max, size.height);
  return {x_min, y_min, x_max, y_max};
}

Box BoundsOf(std::span<const Point> points) {
  const auto [left, right] = std::ranges::minmax(points, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &Point::y);
  return {left.x, top.y, right.x, bottom.y};
}

}  // namespace inferry
