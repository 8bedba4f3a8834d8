#include "engine/vision/heads.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/status.h"
#include "engine/model/detector_head.h"
#include "engine/model/head_shapes.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/numeric_checks.h"
#include "engine/vision/box_answers.h"
#include "engine/vision/head_reader.h"

namespace inferry {

absl::StatusOr<std::vector<Candidate>> ReadCandidates(
    const DetectorSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t label_count, int64_t row,
    const Geometry& geometry) {
  const auto read = [&]() -> absl::StatusOr<std::vector<Candidate>> {
    std::vector<Shape> shapes(outputs.size());
    std::ranges::transform(outputs, shapes.begin(), &Tensor::shape);
    RETURN_IF_ERROR(CheckDetectorShapes(spec, shapes, label_count));
    return HeadReader(spec, label_count, geometry).Read(outputs, scales, row);
  };
  absl::StatusOr<std::vector<Candidate>> found = read();
  if (found.ok()) return found;
  return Annotate(found.status(),
                  absl::StrCat("detector.head ", spec.head->name));
}

absl::StatusOr<std::vector<Detection>> ReadDetections(const HeadRun& run) {
  const DetectorHead& head = *run.spec.head;
  if (head.read == nullptr) return ReadBoxAnswers(run);
  absl::StatusOr<std::vector<Detection>> found = head.read(run);
  if (!absl::IsInvalidArgument(found.status())) return found;
  return Annotate(found.status(), absl::StrCat("detector.head ", head.name));
}

absl::StatusOr<std::vector<float>> ReadEmbedding(
    const EmbedderSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t row) {
  const Tensor& output = outputs[spec.output];
  RETURN_IF_ERROR(
      Annotate(CheckEmbedderShape(output.shape(), spec.takes_first_token),
               "embedder.output"));
  ASSIGN_OR_RETURN(
      const Tensor floats,
      FloatsOfRow(output, ScaleAt(scales, spec.output), true, row));
  const std::span<const float> values = floats.values<float>().first(
      spec.takes_first_token ? output.shape().back() : floats.size());
  if (!AllFinite(values)) return Invalid("its values are not finite");
  return std::vector(values.begin(), values.end());
}

absl::StatusOr<std::vector<float>> ReadClassScores(
    const ClassifierSpec& spec, std::span<const Tensor> outputs,
    const LevelScales& scales, int64_t label_count, int64_t row) {
  const Tensor& output = outputs[spec.output];
  RETURN_IF_ERROR(Annotate(CheckClassifierShape(output.shape(), label_count),
                           "classifier.output"));
  ASSIGN_OR_RETURN(const Tensor floats,
                   FloatsOfRow(output, ScaleAt(scales, spec.output),
                               output.rank() > 1, row));
  return ToVector<float>(floats);
}

absl::Status CheckNotActivated(Activation activation,
                               std::span<const float> scores,
                               double tolerance) {
  if (activation == Activation::kNone || scores.size() < 2 ||
      !std::ranges::all_of(scores, [](float x) { return x > 0; }) ||
      std::abs(std::reduce(scores.begin(), scores.end(), 0.0) - 1) >
          tolerance) {
    return absl::OkStatus();
  }
  return Invalid("classifier.activation is ",
                 activation == Activation::kSoftmax ? "softmax" : "sigmoid",
                 ", but the scores are probabilities already; set it to none");
}

}  // namespace inferry
