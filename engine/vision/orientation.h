// Orientations, as EXIF numbers them. Thread-safe.

#ifndef ENGINE_VISION_ORIENTATION_H_
#define ENGINE_VISION_ORIENTATION_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/vision/picture.h"

namespace inferry {

// What a JPEG puts before its EXIF data.
inline constexpr absl::string_view kExifPrefix("Exif\0\0", 6);

// 1 to 8. `exif` may have the prefix or not. As in Pillow, `xmp` counts only
// where `exif` has no such tag. Missing or damaged data counts as upright, as
// it does in viewers.
int OrientationIn(absl::string_view exif, absl::string_view xmp);

Size UprightSize(Size stored, int orientation);
// Fails only at a Checkpoint().
absl::StatusOr<ScaledPicture> TurnUpright(ScaledPicture rgb, int orientation);

}  // namespace inferry

#endif  // ENGINE_VISION_ORIENTATION_H_
