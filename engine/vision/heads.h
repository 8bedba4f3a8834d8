// Reading boxes and class scores out of a network's outputs. Thread-safe.

#ifndef ENGINE_VISION_HEADS_H_
#define ENGINE_VISION_HEADS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/specs.h"
#include "engine/tensor/tensor.h"
#include "engine/vision/geometry.h"
#include "engine/vision/head_run.h"
#include "engine/vision/nms.h"

namespace inferry {

// In these, a `label_count` of 0 fits any class. Outputs that the settings
// cannot be right for give InvalidArgument, which names the key.

// The boxes of picture `row` that reach spec.min_score, as corners in the
// spec's units and before suppression.
absl::StatusOr<std::vector<Candidate>> ReadCandidates(
    const DetectorSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t label_count, int64_t row,
    const Geometry& geometry);

// Any head's answer, best first unless it says otherwise.
absl::StatusOr<std::vector<Detection>> ReadDetections(const HeadRun& run);

absl::StatusOr<std::vector<float>> ReadEmbedding(
    const EmbedderSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t row);

// The score of each class for picture `row`, before spec.activation.
absl::StatusOr<std::vector<float>> ReadClassScores(
    const ClassifierSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t label_count, int64_t row);

// Refuses to apply `activation` to scores that are probabilities already: all
// above 0, with a sum within `tolerance` of 1.
absl::Status CheckNotActivated(Activation activation,
                               std::span<const float> scores, double tolerance);

}  // namespace inferry

#endif  // ENGINE_VISION_HEADS_H_
