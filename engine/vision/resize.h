// Resampling of 8-bit pictures. Thread-safe.

#ifndef ENGINE_VISION_RESIZE_H_
#define ENGINE_VISION_RESIZE_H_

#include "engine/model/specs.h"
#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"

namespace inferry {

// The part `window` of `picture` resized to `size`. The rest is never computed.
Picture Resize(const Picture& picture, Size size, Rect window, Filter filter);

// ITU-R 601 luma, as in Pillow and OpenCV.
Picture ToGray(const Picture& rgb);

}  // namespace inferry

#endif  // ENGINE_VISION_RESIZE_H_
