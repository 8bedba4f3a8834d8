#include "engine/model/head_shapes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/model/config.pb.h"
#include "engine/model/detector_head.h"

namespace inferry {
namespace {

bool Fits(int64_t size, int64_t wanted) {
  return size == wanted || size == kOpenSize || wanted == kOpenSize;
}

// The product of shape[begin, end), which is open if any of those sizes is.
int64_t CountOf(const Shape& shape, size_t begin, size_t end) {
  if (begin >= end) return 1;
  return CheckedElementCount(Shape(&shape[begin], shape.data() + end))
      .value_or(kOpenSize);
}

// An axis of `others` values and then one for each class.
absl::Status CheckClassAxis(const Shape& shape, size_t axis, int64_t others,
                            const char* wanted, int64_t label_count) {
  if (shape[axis] == kOpenSize) return absl::OkStatus();
  if (shape[axis] <= others) return MisfitOutput(shape, wanted);
  return Annotate(
      CheckLabelCount(shape[axis] - others, label_count),
      absl::StrCat("read as ", wanted, ", the output is ", ToString(shape)));
}

// Whether `shape`, up to `end`, counts the same pictures and boxes as `boxes`.
bool GoesWithBoxes(const Shape& shape, size_t end, const Shape& boxes) {
  const size_t first = boxes.size() > 2 ? 1 : 0;
  return end > first && (first == 0 || Fits(shape[0], boxes[0])) &&
         Fits(CountOf(shape, first, end),
              CountOf(boxes, first, boxes.size() - 1));
}

}  // namespace

absl::Status MisfitOutput(const Shape& shape, const char* wanted,
                          const char* role) {
  return Invalid("the ", role, " has the shape ", ToString(shape),
                 ", but the head reads ", wanted);
}

absl::Status CheckLabelCount(int64_t classes, int64_t label_count) {
  if (label_count == 0 || Fits(classes, label_count)) return absl::OkStatus();
  return Invalid("there are ", label_count, " labels for the model's ", classes,
                 " classes",
                 classes == label_count + 1
                     ? "; if one is the background, name it too and set "
                       "detector.background_class"
                     : "");
}

std::string NameOf(BoxUnits units) {
  return absl::AsciiStrToLower(config::Detector::BoxUnits_Name(
      static_cast<config::Detector::BoxUnits>(units)));
}

absl::Status HeadShapes::RequireRows(std::initializer_list<int64_t> lengths,
                                     const char* wanted) const {
  for (const int64_t length : lengths) {
    if (Fits(boxes().back(), length + spec_.extra_values))
      return absl::OkStatus();
  }
  return MisfitOutput(boxes(), WithExtras(wanted).c_str());
}

std::string HeadShapes::WithExtras(const char* wanted) const {
  return spec_.extra_values == 0
             ? wanted
             : absl::StrCat(wanted, " and ", spec_.extra_values,
                            " more for detector.extra");
}

absl::Status HeadShapes::RequireClassScores(int64_t others,
                                            const char* wanted) const {
  const size_t rank = boxes().size();
  const bool has_columns = spec_.head->has_box_columns;
  if (has_columns && rank > 3) return MisfitOutput(boxes(), wanted);
  return CheckClassAxis(boxes(), rank - (has_columns ? 2 : 1),
                        others + spec_.extra_values, WithExtras(wanted).c_str(),
                        label_count_);
}

absl::Status HeadShapes::RequireBoxesAndScores(int64_t others,
                                               const char* wanted) const {
  RETURN_IF_ERROR(RequirePlainBoxes());
  const Shape& scores = outputs_[spec_.scores_output];
  if (scores.empty() || !GoesWithBoxes(scores, scores.size() - 1, boxes()))
    return MisfitOutput(scores, "[batch, boxes, classes]", "scores output");
  return CheckClassAxis(scores, scores.size() - 1, others, wanted,
                        label_count_);
}

absl::Status HeadShapes::RequireThreeLists() const {
  RETURN_IF_ERROR(RequirePlainBoxes());
  for (const int output : {spec_.scores_output, spec_.labels_output}) {
    const Shape& list = outputs_[output];
    if (!GoesWithBoxes(list, list.size(), boxes()))
      return MisfitOutput(list, "[batch, boxes]", "scores or labels output");
  }
  return absl::OkStatus();
}

absl::Status HeadShapes::RequirePlainBoxes() const {
  if (Fits(boxes().back(), 4)) return absl::OkStatus();
  return MisfitOutput(boxes(), "[batch, boxes, 4]", "boxes output");
}

absl::Status CheckDetectorShapes(const DetectorSpec& spec,
                                 std::span<const Shape> outputs,
                                 int64_t label_count) {
  const Shape& boxes = outputs[spec.boxes_output];
  if (boxes.size() < 2) return MisfitOutput(boxes, "a row for each box");
  return spec.head->check_shapes({spec, outputs, label_count});
}

absl::Status CheckEmbedderShape(const Shape& output, bool first_token) {
  const bool is_list =
      output.size() > 1 && output[1] != 0 &&
      std::ranges::count_if(std::span(output).subspan(1),
                            [](int64_t size) { return size != 1; }) <= 1;
  if (first_token ? output.size() == 3 && output[1] != 0 : is_list)
    return absl::OkStatus();
  return Invalid("the output has the shape ", ToString(output),
                 ", but an embedder's is [batch, values], or with "
                 "embedder.first_token [batch, tokens, values]");
}

absl::Status CheckClassifierShape(const Shape& output, int64_t label_count) {
  const size_t first = output.size() > 1 ? 1 : 0;
  const auto long_axes = std::ranges::count_if(
      std::span(output).subspan(first), [](int64_t size) { return size > 1; });
  if (output.empty() || long_axes > 1) {
    return Invalid("the output has the shape ", ToString(output),
                   ", but a classifier's is [batch, classes]");
  }
  return CheckLabelCount(CountOf(output, first, output.size()), label_count);
}

}  // namespace inferry
