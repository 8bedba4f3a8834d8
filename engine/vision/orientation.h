// Orientations, as EXIF numbers them. Thread-safe.

#ifndef ENGINE_VISION_ORIENTATION_H_
#define ENGINE_VISION_ORIENTATION_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "engine/vision/picture.h"

namespace inferry {

// What a JPEG puts before its EXIF data.
inline constexpr absl::string_view kExifPrefix("Exif\0\0", 6);

// 1 to 8. `exif` may have the prefix or not. As in Pillow, `xmp` counts only
// where `exif` has no such tag. Missing or damaged data counts as upright, as
// it does in viewers.
int OrientationIn(absl::string_view exif, absl::string_view xmp);

// The upright picture is the stored one, mirrored and then transposed.
inline bool ReadsRightToLeft(int orientation) {
  return orientation == 2 || orientation == 3 || orientation >= 7;
}
inline bool ReadsBottomUp(int orientation) {
  return orientation == 3 || orientation == 4 || orientation == 6 ||
         orientation == 7;
}
inline bool SwapsAxes(int orientation) { return orientation >= 5; }

Size UprightSize(Size stored, int orientation);

// The stored pixel (x, y) is the upright picture's pixel number
// origin + x * across + y * down.
struct PixelSteps {
  int64_t origin = 0;
  int64_t across = 1;
  int64_t down = 0;
};

// For an upright picture of this size whose rows start `pitch` pixels apart.
PixelSteps PixelStepsOf(int orientation, Size upright, int64_t pitch);

}  // namespace inferry

#endif  // ENGINE_VISION_ORIENTATION_H_
