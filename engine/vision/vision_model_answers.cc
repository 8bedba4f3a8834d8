// The way from a model's outputs to detections and classes.

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/vision/heads.h"
#include "engine/vision/refusal.h"
#include "engine/vision/vision_model.h"

namespace inferry {
namespace {

// So many logits do not sum to 1 by chance, even in a single answer.
constexpr size_t kManyClasses = 8;
constexpr double kSumTolerance = 1e-5;

std::string NameOfClass(const Model& model, int class_id) {
  return model.labels.empty() ? "" : model.labels[class_id];
}

Box ClipTo(Size size, const Box& box) {
  const auto clip = [](float a, float b, int limit) {
    return std::minmax({std::clamp(a, 0.F, static_cast<float>(limit)),
                        std::clamp(b, 0.F, static_cast<float>(limit))});
  };
  const auto [x_min, x_max] = clip(box.x_min, box.x_max, size.width);
  const auto [y_min, y_max] = clip(box.y_min, box.y_max, size.height);
  return {x_min, y_min, x_max, y_max};
}

absl::StatusOr<std::vector<Detection>> ReadDetections(
    const Model& model, const DetectorSpec& spec,
    std::span<const Tensor> outputs, int64_t row, const Geometry& geometry,
    int top_k) {
  ASSIGN_OR_RETURN(const std::vector<Candidate> candidates,
                   ReadCandidates(spec, outputs, model.output_scales,
                                  std::ssize(model.labels), row, geometry));
  if (spec.max_boxes > 0 && (top_k == 0 || top_k > spec.max_boxes))
    top_k = spec.max_boxes;
  ASSIGN_OR_RETURN(const std::vector<Candidate> kept,
                   SelectBest(candidates, top_k, spec.nms_iou));
  std::vector<Detection> detections;
  detections.reserve(kept.size());
  for (const Candidate& best : kept) {
    detections.push_back(
        {best.class_id, NameOfClass(model, best.class_id), best.score,
         ClipTo(geometry.picture,
                ToPicturePixels(best.box, spec.box_units, geometry))});
  }
  return detections;
}

absl::StatusOr<std::vector<ClassScore>> ReadClasses(
    const Model& model, const ClassifierSpec& spec,
    std::span<const Tensor> outputs, int64_t row, int top_k) {
  ASSIGN_OR_RETURN(std::vector<float> scores,
                   ReadClassScores(spec, outputs, model.output_scales,
                                   std::ssize(model.labels), row));
  const Activation activation = spec.activation;
  if (scores.size() >= kManyClasses)
    RETURN_IF_ERROR(CheckNotActivated(activation, scores, kSumTolerance));
  if (activation == Activation::kSoftmax) SoftmaxInPlace(scores);
  if (activation == Activation::kSigmoid)
    std::ranges::transform(scores, scores.begin(), Sigmoid);
  if (std::ranges::any_of(scores, [](float x) { return std::isnan(x); })) {
    return Invalid("its scores are NaN");
  }
  const size_t count = top_k > 0 ? top_k : scores.size();
  std::vector<ClassScore> classes;
  for (const int id :
       RankBest(scores.size(), count, [&](size_t i) { return scores[i]; })) {
    classes.push_back({id, NameOfClass(model, id), scores[id]});
  }
  return classes;
}

template <typename Answer>
absl::StatusOr<Answer> BlameModel(absl::StatusOr<Answer> answer) {
  if (answer.ok()) return answer;
  return BlameConfig(answer.status());
}

}  // namespace

absl::StatusOr<std::vector<Detection>> VisionModel::Detect(
    std::span<const Tensor> outputs, int64_t row, const Geometry& geometry,
    const DetectOptions& options) const {
  if (!model_.detector) return CanDetect();
  RETURN_IF_ERROR(detector_fault_);
  DetectorSpec spec = *model_.detector;
  spec.min_score = options.min_score.value_or(spec.min_score);
  return BlameModel(ReadDetections(model_, spec, outputs, row, geometry,
                                   std::max(options.top_k, 0)));
}

absl::StatusOr<std::vector<ClassScore>> VisionModel::Classify(
    std::span<const Tensor> outputs, int64_t row, int top_k) const {
  if (!model_.classifier) return CanClassify();
  RETURN_IF_ERROR(classifier_fault_);
  return BlameModel(
      ReadClasses(model_, *model_.classifier, outputs, row, top_k));
}

}  // namespace inferry
