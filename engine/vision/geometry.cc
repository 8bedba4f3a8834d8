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

Size ResizedSize(const ImageSpec& spec, Size picture) {
  const Size input = {spec.width, spec.height};
  switch (spec.resize) {
    case ResizeMode::kNone:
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
  if (spec.width == 0) return resized;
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
  Geometry geometry = {.picture = picture,
                       .resized = ResizedSize(spec, picture)};
  const Size resized = geometry.resized;
  const Size input = InputSize(spec, resized);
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
  geometry.input = input;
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

}  // namespace inferry
