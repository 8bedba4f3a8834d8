// From the boxes of a head that lists them to its detections, with their masks,
// keypoints or angles. Thread-safe.

#ifndef ENGINE_VISION_BOX_ANSWERS_H_
#define ENGINE_VISION_BOX_ANSWERS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/vision/head_run.h"

namespace inferry {

// Best first. An object whose mask is empty is left out, as in Ultralytics.
absl::StatusOr<std::vector<Detection>> ReadBoxAnswers(const HeadRun& run);

}  // namespace inferry

#endif  // ENGINE_VISION_BOX_ANSWERS_H_
