// Parts of a decoded picture, to be cut out when a network needs them.
// Thread-safe.

#ifndef ENGINE_VISION_CROP_H_
#define ENGINE_VISION_CROP_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"
#include "engine/vision/results.h"

namespace inferry {

// A 3x3 matrix on (x, y, 1), row by row.
struct Projection {
  Point operator()(double x, double y) const;
  Projection Inverse() const;

  std::array<double, 9> m = {1, 0, 0, 0, 1, 0, 0, 0, 1};
};

// A plain value. Its pixels are those that OpenCV's warps give.
class Crop {
 public:
  using Source = std::shared_ptr<const Picture>;  // In RGB.
  static constexpr size_t kFaceLandmarks = 5;

  static Crop Whole(Source source);
  // `margin` is added on each side, as a fraction of the width or height. A box
  // is rounded to whole pixels inside the picture, and keeps at least one.
  static Crop OfBox(Source source, const Box& box, float margin);
  // Straightened, and bicubic.
  static Crop OfPolygon(Source source, const Quadrilateral& corners,
                        float margin);
  // Turned, scaled and moved so that the eyes, the nose and the corners of the
  // mouth lie where ArcFace wants them. Bilinear, on black.
  static Crop OfFace(Source source,
                     std::span<const Keypoint, kFaceLandmarks> landmarks,
                     Size size);

  // Anticlockwise.
  void Turn(int quarters) { quarter_turns_ = (quarter_turns_ + quarters) & 3; }
  int quarter_turns() const { return quarter_turns_; }
  // Once it is turned.
  Size size() const;

  // Its rows come as they are before it is turned.
  RowFormat format() const;
  absl::Status ReadRows(PixelRowSink sink) const;
  // As a picture of its own.
  absl::StatusOr<Source> Cut() const;

  // Moves all places in `found`, also nested ones, from this crop's pixels to
  // the source's. Fails only at a Checkpoint().
  absl::Status MapToSource(Detection& found) const;

 private:
  enum class Sampling : uint8_t { kCopy, kBilinearOnBlack, kBicubic };

  Crop(Source source, Size size, Projection to_source, Sampling sampling);

  // From the turned crop.
  Projection TurnedToSource() const;
  absl::StatusOr<Mask> MaskInSource(const Mask& mask, const Box& bounds) const;

  Source source_;
  Size size_;
  Projection to_source_;
  Sampling sampling_;
  int quarter_turns_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_VISION_CROP_H_
