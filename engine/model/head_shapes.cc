#include "engine/model/head_shapes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/model/config.pb.h"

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

absl::Status Misfit(const char* role, const Shape& shape, const char* wanted) {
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

// An axis of `others` values and then one for each class.
absl::Status CheckClassAxis(const Shape& shape, size_t axis, int64_t others,
                            const char* wanted, int64_t label_count) {
  if (shape[axis] == kOpenSize) return absl::OkStatus();
  if (shape[axis] <= others) return Misfit("output", shape, wanted);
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

absl::Status CheckSeparateOutputs(const DetectorSpec& spec,
                                  std::span<const Shape> outputs,
                                  int64_t label_count) {
  const Shape& boxes = outputs[spec.boxes_output];
  const Shape& scores = outputs[spec.scores_output];
  if (!Fits(boxes.back(), 4))
    return Misfit("boxes output", boxes, "[batch, boxes, 4]");
  if (spec.head == Head::kBoxesScoresLabels) {
    for (const Shape& list : {scores, outputs[spec.labels_output]}) {
      if (!GoesWithBoxes(list, list.size(), boxes)) {
        return Misfit("scores or labels output", list, "[batch, boxes]");
      }
    }
    return absl::OkStatus();
  }
  if (scores.empty() || !GoesWithBoxes(scores, scores.size() - 1, boxes)) {
    return Misfit("scores output", scores, "[batch, boxes, classes]");
  }
  const bool has_no_object = spec.head == Head::kDetr;
  return CheckClassAxis(
      scores, scores.size() - 1, has_no_object ? 1 : 0,
      has_no_object ? "[batch, boxes, classes + 1]" : "[batch, boxes, classes]",
      label_count);
}

}  // namespace

std::string NameOf(Head head) {
  return absl::AsciiStrToLower(
      config::Detector::Head_Name(static_cast<config::Detector::Head>(head)));
}

std::string NameOf(BoxUnits units) {
  return absl::AsciiStrToLower(config::Detector::BoxUnits_Name(
      static_cast<config::Detector::BoxUnits>(units)));
}

absl::Status CheckDetectorShapes(const DetectorSpec& spec,
                                 std::span<const Shape> outputs,
                                 int64_t label_count) {
  const Shape& boxes = outputs[spec.boxes_output];
  if (boxes.size() < 2) return Misfit("output", boxes, "a row for each box");
  const size_t last = boxes.size() - 1;
  switch (spec.head) {
    case Head::kSsd:
      if (Fits(boxes[last], 6) || Fits(boxes[last], 7)) return absl::OkStatus();
      return Misfit("output", boxes, "[batch, boxes, 6 or 7]");
    case Head::kYoloEndToEnd:
      if (Fits(boxes[last], 6)) return absl::OkStatus();
      return Misfit("output", boxes, "[batch, boxes, 6]");
    case Head::kYoloV5:
    case Head::kYoloX:
      return CheckClassAxis(boxes, last, 5, "[batch, boxes, 5 + classes]",
                            label_count);
    case Head::kRtDetrRows:
      return CheckClassAxis(boxes, last, 4, "[batch, boxes, 4 + classes]",
                            label_count);
    case Head::kYoloV8: {
      const char* wanted = "[batch, 4 + classes, boxes]";
      if (boxes.size() > 3) return Misfit("output", boxes, wanted);
      return CheckClassAxis(boxes, last - 1, 4, wanted, label_count);
    }
    default:
      return CheckSeparateOutputs(spec, outputs, label_count);
  }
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
