// Where a picture lies in a network's input. Thread-safe.

#ifndef ENGINE_VISION_GEOMETRY_H_
#define ENGINE_VISION_GEOMETRY_H_

#include <array>
#include <span>

#include "absl/status/statusor.h"
#include "engine/base/box.h"
#include "engine/model/specs.h"
#include "engine/vision/picture.h"

namespace inferry {

// A picture that would make a larger input is refused.
inline constexpr int64_t kMaxInputPixels = int64_t{1} << 25;

struct Point {
  float x = 0;
  float y = 0;
};

// Its corners in order, either way round.
using Quadrilateral = std::array<Point, 4>;

struct Rect {
  int left = 0;
  int top = 0;
  Size size;
};

struct Geometry {
  Size picture;  // Upright.
  Size resized;
  Size input;  // Pictures share a batch only where this is equal.
  // The resized picture's corner in the input: positive with padding, negative
  // with a crop.
  int left = 0;
  int top = 0;
  PictureHeader header;  // Of its file, if VisionModel::Measure has read one.

  // The part of the input that the picture covers.
  Rect Covered() const;
};

// InvalidArgument if the network cannot take a picture of this size.
absl::StatusOr<Geometry> PlacePicture(const ImageSpec& spec, Size picture);

// `box` in pixels of the upright picture, not yet clipped to it.
Box ToPicturePixels(const Box& box, BoxUnits units, const Geometry& geometry);
Point ToPicturePixels(Point point, BoxUnits units, const Geometry& geometry);

Box ClipTo(Size size, const Box& box);
// There is at least one point.
Box BoundsOf(std::span<const Point> points);

}  // namespace inferry

#endif  // ENGINE_VISION_GEOMETRY_H_
