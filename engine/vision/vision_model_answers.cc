// The way from a model's outputs to detections, classes and embeddings.

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/probabilities.h"
#include "engine/base/status.h"
#include "engine/model/detector_head.h"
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

std::optional<BoxFilter> VisionModel::FilterFor(
    const DetectOptions& options) const {
  if (!model_.detector) return std::nullopt;
  const DetectorSpec& spec = *model_.detector;
  // A count changes which boxes are sampled.
  if (spec.head->filter == nullptr || spec.count_output >= 0)
    return std::nullopt;
  BoxFilter filter = spec.head->filter(spec);
  filter.min_score = options.min_score.value_or(spec.min_score);
  return filter;
}

absl::StatusOr<std::vector<Detection>> VisionModel::Detect(
    std::span<const Tensor> outputs, int64_t row, const Geometry& geometry,
    const DetectOptions& options) const {
  if (!model_.detector) return CanDetect();
  RETURN_IF_ERROR(detector_fault_);
  DetectorSpec spec = *model_.detector;
  spec.min_score = options.min_score.value_or(spec.min_score);
  int top_k = std::max(options.top_k, 0);
  if (spec.max_boxes > 0 && (top_k == 0 || top_k > spec.max_boxes))
    top_k = spec.max_boxes;
  return BlameModel(
      ReadDetections({model_, spec, outputs, row, geometry, top_k}));
}

absl::StatusOr<std::vector<float>> VisionModel::Embed(
    std::span<const Tensor> outputs, int64_t row,
    const EmbedOptions& options) const {
  if (!model_.embedder) return CanEmbed();
  const EmbedderSpec& spec = *model_.embedder;
  ASSIGN_OR_RETURN(
      std::vector<float> values,
      BlameModel(ReadEmbedding(spec, outputs, model_.output_scales, row)));
  RETURN_IF_ERROR(options.Check(std::ssize(values)));
  if (options.dimensions > 0) values.resize(options.dimensions);
  if (options.normalize.value_or(spec.normalizes)) ScaleToUnitLength(values);
  return values;
}

absl::StatusOr<std::vector<ClassScore>> VisionModel::Classify(
    std::span<const Tensor> outputs, int64_t row, int top_k) const {
  if (!model_.classifier) return CanClassify();
  RETURN_IF_ERROR(classifier_fault_);
  return BlameModel(
      ReadClasses(model_, *model_.classifier, outputs, row, top_k));
}

}  // namespace inferry
