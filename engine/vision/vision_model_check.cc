// The test of a model's settings on what its network gives.

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/numeric_checks.h"
#include "engine/vision/heads.h"
#include "engine/vision/refusal.h"
#include "engine/vision/vision_model.h"

namespace inferry {
namespace {

// A made-up picture has no objects, so faint boxes must show the classes.
constexpr float kFaintScore = 0.01;
// Loose enough for probabilities in f16.
constexpr double kSumTolerance = 1e-3;

// A network that finds nothing may give any shape, and one that standardises a
// flat picture divides by zero.
bool IsEvidence(const Tensor& output) {
  return output.size() > 0 && AllFinite(ToVector<float>(output));
}

absl::Status CheckDetector(const Model& model, std::span<const Tensor> outputs,
                           const Geometry& geometry) {
  if (!model.detector) return absl::OkStatus();
  DetectorSpec spec = *model.detector;
  if (spec.head->read != nullptr)
    return ReadDetections({model, spec, outputs, 0, geometry, 1}).status();
  spec.min_score = kFaintScore;
  return ReadCandidates(spec, outputs, model.output_scales,
                        std::ssize(model.labels), 0, geometry)
      .status();
}

absl::Status CheckClassifier(const Model& model,
                             std::span<const Tensor> outputs) {
  if (!model.classifier) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      const std::vector<float> scores,
      ReadClassScores(*model.classifier, outputs, model.output_scales,
                      std::ssize(model.labels), 0));
  return CheckNotActivated(model.classifier->activation, scores, kSumTolerance);
}

}  // namespace

absl::Status VisionModel::CheckAgainst(RunNetwork run) {
  if (!CanTakePictures().ok() || (!CanDetect().ok() && !CanClassify().ok()))
    return absl::OkStatus();
  struct Trial {
    std::vector<Tensor> outputs;
    absl::Status detector;
    absl::Status classifier;
  };
  const auto attempt = [&](Example example) -> std::optional<Trial> {
    const absl::StatusOr<ReadyInputs> ready = Prepare(example);
    if (!ready.ok()) return std::nullopt;
    const absl::StatusOr<std::vector<Tensor>> outputs = run(ready->inputs);
    if (!outputs.ok() || !std::ranges::all_of(*outputs, IsEvidence))
      return std::nullopt;
    return Trial{*outputs, CheckDetector(model_, *outputs, ready->geometry),
                 CheckClassifier(model_, *outputs)};
  };
  const std::optional<Trial> gray = attempt(Example::kGray);
  if (!gray || (gray->detector.ok() && gray->classifier.ok()))
    return absl::OkStatus();
  // What one picture alone shows may be chance.
  const std::optional<Trial> pattern = attempt(Example::kPattern);
  if (!pattern) return absl::OkStatus();
  if (!pattern->detector.ok()) detector_fault_ = BlameConfig(gray->detector);
  if (model_.classifier && !pattern->classifier.ok()) {
    const int output = model_.classifier->output;
    // So may scores that do not depend on the picture.
    if (ToVector<float>(gray->outputs[output]) !=
        ToVector<float>(pattern->outputs[output])) {
      classifier_fault_ = BlameConfig(gray->classifier);
    }
  }
  return detector_fault_.ok() ? classifier_fault_ : detector_fault_;
}

}  // namespace inferry
