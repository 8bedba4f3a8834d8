#include "engine/import/ultralytics.h"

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
constexpr double kYoloV5NmsIou = 0.45;

std::string Lookup(const Metadata& metadata, const char* key) {
  return metadata.contains(key) ? metadata.at(key) : "";
}

bool Mentions(const Metadata& metadata, const char* key,
              const char* lower_case) {
  return absl::StrContains(absl::AsciiStrToLower(Lookup(metadata, key)),
                           lower_case);
}

bool IsRtDetr(const Metadata& metadata) {
  return Mentions(metadata, "head", "rtdetr") ||
         Mentions(metadata, "description", "rtdetr") ||
         Mentions(metadata, "description", "rt-detr");
}

absl::Status ReadImage(const Metadata& metadata, Image& image) {
  if (Lookup(metadata, "task") == "classify") {
    image.set_resize(Image::CENTER_CROP);
    image.set_filter(Image::BILINEAR);
  } else {
    image.set_resize(IsRtDetr(metadata) ? Image::STRETCH : Image::LETTERBOX);
    image.set_filter(Image::PLAIN_BILINEAR);
    image.set_pad(kPad);
  }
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

// Older releases give a score for each class, and newer ones a score and a
// class.
absl::Status ChooseRtDetrHead(int64_t columns, int64_t classes,
                              Detector& detector) {
  if (columns == 6 && classes == 2) {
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
  // YOLOv10's exports have no flag, but their rows cannot be the other kind's.
  const bool is_end_to_end = Mentions(metadata, "end2end", "true") ||
                             Mentions(metadata, "args", "'nms': true") ||
                             (shape[2] == 6 && shape[1] != 4 + classes);
  if (!metadata.contains("task")) {
    detector.set_head(Detector::YOLOV5);
    detector.set_nms_iou(kYoloV5NmsIou);
  } else if (IsRtDetr(metadata)) {
    RETURN_IF_ERROR(ChooseRtDetrHead(shape[2], classes, detector));
  } else if (is_end_to_end) {
    detector.set_head(Detector::YOLO_END_TO_END);
  } else {
    detector.set_head(Detector::YOLOV8);
    detector.set_nms_iou(kNmsIou);
  }
  return detector;
}

absl::Status ReadSettings(const Metadata& metadata, const DataDesc& output,
                          config::ModelConfig& config) {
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
  RETURN_IF_ERROR(ReadImage(metadata, image));
  *config.mutable_image() = image;
  const std::string task = Lookup(metadata, "task");
  if (task == "classify") {
    config.mutable_classifier();
  } else if (task == "detect" || !metadata.contains("task")) {
    ASSIGN_OR_RETURN(*config.mutable_detector(),
                     ReadDetector(metadata, output, std::ssize(names)));
  } else {
    return Invalid("its task is \"", task,
                   "\", and only \"detect\" and \"classify\" have a head");
  }
  return absl::OkStatus();
}

}  // namespace

ConfigLayer ReadUltralyticsSettings(const Metadata& metadata,
                                    std::span<const DataDesc> outputs) {
  ConfigLayer layer = {.source = "Ultralytics metadata"};
  const bool is_ultralytics =
      metadata.contains("names") &&
      (metadata.contains("stride") ||
       Mentions(metadata, "author", "ultralytics") ||
       (metadata.contains("task") && metadata.contains("imgsz")));
  if (!is_ultralytics || outputs.empty()) return layer;
  layer.unusable = std::string(
      Annotate(ReadSettings(metadata, outputs[0], layer.config), layer.source)
          .message());
  return layer;
}

}  // namespace inferry
