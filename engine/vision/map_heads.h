// The heads whose outputs are no list of boxes: DetectorHead's `fit` and `read`
// for each. Thread-safe.

#ifndef ENGINE_VISION_MAP_HEADS_H_
#define ENGINE_VISION_MAP_HEADS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/vision/head_run.h"

namespace inferry {

// face_heads.cc
absl::Status FitYuNet(const Model& model, DetectorSpec& spec);
absl::StatusOr<std::vector<Detection>> ReadYuNet(const HeadRun& run);
absl::Status FitScrfd(const Model& model, DetectorSpec& spec);
absl::StatusOr<std::vector<Detection>> ReadScrfd(const HeadRun& run);

// text_regions.cc. They come in reading order.
absl::Status FitTextRegions(const Model& model, DetectorSpec& spec);
absl::StatusOr<std::vector<Detection>> ReadTextRegions(const HeadRun& run);

// ctc.cc. One detection for the whole picture, or none if it has no text.
absl::Status FitCtc(const Model& model, DetectorSpec& spec);
absl::StatusOr<std::vector<Detection>> ReadCtc(const HeadRun& run);

// class_map.cc. A detection with a mask for each class that has pixels.
absl::Status FitClassMap(const Model& model, DetectorSpec& spec);
absl::StatusOr<std::vector<Detection>> ReadClassMap(const HeadRun& run);

}  // namespace inferry

#endif  // ENGINE_VISION_MAP_HEADS_H_
