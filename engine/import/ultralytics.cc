#include "engine/import/ultralytics.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "engine/import/python_literal.h"

namespace inferry {
namespace {

using config::Detector;
using config::Image;
using Metadata = std::map<std::string, std::string>;

// What Ultralytics' own predictors use.
constexpr int kPad = 114;
constexpr double kMinScore = 0.25;
constexpr double kNmsIou = 0.7;
constexpr int kMaxBoxes = 300;
constexpr double kYoloV5NmsIou = 0.45;
constexpr int kYoloV5MaxBoxes = 1000;

std::string Lookup(const Metadata& metadata, const char* key) {
  return metadata.contains(key) ? metadata.at(key) : "";
}

bool Mentions(const Metadata& metadata, const char* key,
              const char* lower_case) {
  return absl::StrContains(absl::AsciiStrToLower(Lookup(metadata, key)),
                           lower_case);
}

// Older releases name no head, but describe "Ultralytics NAME model trained on
// PATH". The name may be a user's too, so what rules it out comes first.
bool IsRtDetr(const Metadata& metadata, const Shape& output, int64_t classes) {
  if (metadata.contains("head")) return Mentions(metadata, "head", "rtdetr");
  if (Mentions(metadata, "end2end", "true") ||
      Mentions(metadata, "args", "'nms': true") ||
      (output.size() == 3 && output[1] == 4 + classes)) {
    return false;
  }
  std::string name = absl::AsciiStrToLower(Lookup(metadata, "description"));
  name = name.substr(0, name.find(" trained on"));
  return absl::StrContains(name, "rtdetr") ||
         absl::StrContains(name, "rt-detr");
}

absl::Status ReadInput(const Metadata& metadata, Image& image) {
  image.set_channels(Lookup(metadata, "channels") == "1" ? Image::GRAY
                                                         : Image::RGB);
  image.add_std(UINT8_MAX);
  if (!metadata.contains("imgsz")) return absl::OkStatus();
  const std::vector<std::string> sides = absl::StrSplit(
      metadata.at("imgsz"), absl::ByAnyChar("[](), "), absl::SkipEmpty());
  int height = 0;
  int width = 0;
  if (sides.empty() || !absl::SimpleAtoi(sides.front(), &height) ||
      !absl::SimpleAtoi(sides.back(), &width)) {
    return Invalid("imgsz is not a height and a width");
  }
  image.set_height(height);
  image.set_width(width);
  return absl::OkStatus();
}

// Its predictor crops only where the sides are equal.
void ChooseClassifierResize(Image& image) {
  image.set_filter(Image::BILINEAR);
  image.set_resize(image.width() == image.height() ? Image::CENTER_CROP
                                                   : Image::STRETCH);
  image.set_round_crop(true);
}

// An export of open size gets no more padding than its stride needs.
void ChooseDetectorResize(const Metadata& metadata, const Shape& input,
                          bool is_rt_detr, Image& image) {
  image.set_resize(is_rt_detr ? Image::STRETCH : Image::LETTERBOX);
  image.set_filter(Image::PLAIN_BILINEAR);
  image.set_pad(kPad);
  int stride = 0;
  if (metadata.contains("task") && std::ranges::count(input, kOpenSize) == 3 &&
      absl::SimpleAtoi(Lookup(metadata, "stride"), &stride)) {
    image.set_pad_multiple(stride);
  }
}

// Older releases give a score for each class, and newer ones, among which are
// all that name the head, a score and a class.
absl::Status ChooseRtDetrHead(const Metadata& metadata, int64_t columns,
                              int64_t classes, Detector& detector) {
  if (columns == 6 && classes == 2 && !metadata.contains("head")) {
    return Invalid(
        "it does not say which rows this two-class RT-DETR gives: set "
        "detector.head to "
        "rt_detr_rows for (box, score, score), or to yolo_end_to_end with "
        "box_order "
        "cxcywh and box_units normalized for (box, score, class)");
  }
  detector.set_head(columns == 6 ? Detector::YOLO_END_TO_END
                                 : Detector::RT_DETR_ROWS);
  detector.set_box_order(Detector::CXCYWH);
  detector.set_box_units(Detector::NORMALIZED);
  return absl::OkStatus();
}

absl::StatusOr<Detector> ReadDetector(const Metadata& metadata,
                                      const DataDesc& output, int64_t classes) {
  const Shape& shape = output.shape;
  if (shape.size() != 3)
    return Invalid("the output ", TypeString(output), " is not a detector's");
  Detector detector;
  detector.set_boxes_output(output.name);
  detector.set_min_score(kMinScore);
  detector.set_max_boxes(kMaxBoxes);
  // YOLOv10's exports have no flag, but their rows cannot be the other kind's.
  const bool is_end_to_end = Mentions(metadata, "end2end", "true") ||
                             Mentions(metadata, "args", "'nms': true") ||
                             (shape[2] == 6 && shape[1] != 4 + classes);
  if (!metadata.contains("task")) {
    detector.set_head(Detector::YOLOV5);
    detector.set_nms_iou(kYoloV5NmsIou);
    detector.set_max_boxes(kYoloV5MaxBoxes);
  } else if (IsRtDetr(metadata, shape, classes)) {
    RETURN_IF_ERROR(ChooseRtDetrHead(metadata, shape[2], classes, detector));
  } else if (is_end_to_end) {
    detector.set_head(Detector::YOLO_END_TO_END);
  } else {
    detector.set_head(Detector::YOLOV8);
    detector.set_nms_iou(kNmsIou);
  }
  return detector;
}

absl::Status ReadExtra(const Metadata& metadata, Detector& detector) {
  const std::string task = Lookup(metadata, "task");
  if (task == "segment") detector.set_extra(Detector::MASK);
  if (task == "obb") detector.set_extra(Detector::ANGLE);
  if (task != "pose") return absl::OkStatus();
  detector.set_extra(Detector::KEYPOINTS);
  const std::string shape = Lookup(metadata, "kpt_shape");
  for (const absl::string_view word :
       absl::StrSplit(shape, absl::ByAnyChar("[](), "), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, detector.mutable_keypoint_shape()->Add()))
      return Invalid("kpt_shape is not two numbers");
  }
  return absl::OkStatus();
}

absl::Status ReadSettings(const Metadata& metadata, const DataDesc& input,
                          const DataDesc& output, config::ModelConfig& config) {
  ASSIGN_OR_RETURN(
      const std::vector<std::string> names,
      Annotate(ParsePythonNames(Lookup(metadata, "names")), "names"));
  config.mutable_label_names()->Assign(names.begin(), names.end());
  // The YOLOv5 repository names no task, and prepares pictures otherwise for
  // its classifiers.
  if (!metadata.contains("task") && output.shape.size() != 3) {
    return Invalid("it names no task, and the output is not a detector's");
  }
  Image image;
  RETURN_IF_ERROR(ReadInput(metadata, image));
  const std::string task = Lookup(metadata, "task");
  if (task == "classify") {
    ChooseClassifierResize(image);
  } else {
    ChooseDetectorResize(metadata, input.shape,
                         IsRtDetr(metadata, output.shape, std::ssize(names)),
                         image);
  }
  *config.mutable_image() = image;
  if (task == "classify") {
    // Every export ends in its softmax, however a converter has written that.
    config.mutable_classifier()->set_activation(config::Classifier::NONE);
  } else if (task == "detect" || task == "segment" || task == "pose" ||
             task == "obb" || !metadata.contains("task")) {
    ASSIGN_OR_RETURN(*config.mutable_detector(),
                     ReadDetector(metadata, output, std::ssize(names)));
    return ReadExtra(metadata, *config.mutable_detector());
  } else {
    return Invalid(
        "its task is \"", task,
        "\", and only detect, segment, pose, obb and classify have a head");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsUltralytics(const Metadata& metadata) {
  return metadata.contains("names") &&
         (metadata.contains("stride") ||
          Mentions(metadata, "author", "ultralytics") ||
          (metadata.contains("task") && metadata.contains("imgsz")));
}

ConfigLayer ReadUltralyticsSettings(const Metadata& metadata,
                                    std::span<const DataDesc> inputs,
                                    std::span<const DataDesc> outputs) {
  ConfigLayer layer = {.source = "Ultralytics metadata"};
  if (!IsUltralytics(metadata) || inputs.empty() || outputs.empty())
    return layer;
  // A converter may put the prototypes of masks first.
  const bool is_second = outputs.size() > 1 && outputs[0].shape.size() == 4;
  layer.unusable = std::string(
      Annotate(ReadSettings(metadata, inputs[0], outputs[is_second ? 1 : 0],
                            layer.config),
               layer.source)
          .message());
  return layer;
}

}  // namespace inferry
