// An RGB picture's colour between its pixels, whose centres lie at whole
// numbers, as in OpenCV's warps. `at` is within 2^24 of 0. Thread-safe.

#ifndef ENGINE_VISION_SAMPLING_H_
#define ENGINE_VISION_SAMPLING_H_

#include <cstdint>

#include "engine/vision/geometry.h"
#include "engine/vision/picture.h"

namespace inferry {

// Past the edge, the edge's pixels repeat.
void SampleBicubic(const Picture& picture, Point at, uint8_t* rgb);
void SampleBilinearOnBlack(const Picture& picture, Point at, uint8_t* rgb);

}  // namespace inferry

#endif  // ENGINE_VISION_SAMPLING_H_
