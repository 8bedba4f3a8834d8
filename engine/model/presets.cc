#include "engine/model/presets.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/model/config_file.h"

namespace inferry {
namespace {

using config::Image;
using config::ModelConfig;

// In the order of ModelConfig::Preset.
constexpr auto kPresets = std::to_array<const char*>({
    R"({ // arcface
      "image": {"resize": "stretch", "width": 112, "height": 112,
                "filter": "plain_bilinear", "channels": "RGB",
                "mean": [127.5], "std": [127.5], "align_faces": true},
      "embedder": {"normalize": true}})",
    R"({ // deeplab
      "image": {"resize": "short_side", "short_side": 520, "channels": "RGB",
                "filter": "bilinear", "mean": [123.675, 116.28, 103.53],
                "std": [58.395, 57.12, 57.375]},
      "detector": {"head": "class_map", "background_class": 0}})",
    R"({ // paddleocr_cls
      "label_names": ["0", "180"],
      "image": {"resize": "text_line", "width": 192, "height": 48,
                "max_long_side": 192, "filter": "plain_bilinear",
                "channels": "BGR", "mean": [127.5], "std": [127.5]},
      "classifier": {"turn_above": 0.9}})",
    R"({ // paddleocr_det
      "label_names": ["text"],
      "image": {"resize": "text_page", "short_side": 736, "max_long_side": 2000,
                "filter": "plain_bilinear", "channels": "BGR",
                "mean": [127.5], "std": [127.5]},
      "detector": {"head": "db"}})",
    R"({ // paddleocr_rec
      "image": {"resize": "text_line", "width": 320, "height": 48,
                "filter": "plain_bilinear", "channels": "BGR",
                "mean": [127.5], "std": [127.5]},
      "detector": {"head": "ctc"}})",
    R"({ // scrfd
      "label_names": ["face"],
      "image": {"resize": "letterbox_top_left", "width": 640, "height": 640,
                "filter": "plain_bilinear", "channels": "RGB",
                "mean": [127.5], "std": [128]},
      "detector": {"head": "scrfd"}})",
    R"({ // torchvision
      "image": {"resize": "center_crop", "width": 224, "height": 224,
                "short_side": 256, "round_crop": true, "filter": "bilinear",
                "channels": "RGB", "mean": [123.675, 116.28, 103.53],
                "std": [58.395, 57.12, 57.375]},
      "classifier": {}})",
    R"({ // ultraface
      "label_names": ["background", "face"],
      "image": {"resize": "stretch", "width": 320, "height": 240,
                "filter": "plain_bilinear", "channels": "RGB",
                "mean": [127], "std": [128]},
      "detector": {"head": "scores_boxes", "background_class": 0,
                   "min_score": 0.7, "nms_iou": 0.3}})",
    R"({ // yolov5
      "image": {"resize": "letterbox", "width": 640, "height": 640, "pad": 114,
                "filter": "plain_bilinear", "channels": "RGB",
                "mean": [0], "std": [255]},
      "detector": {"head": "yolov5", "max_boxes": 1000}})",
    R"({ // yolov8
      "image": {"resize": "letterbox", "width": 640, "height": 640, "pad": 114,
                "filter": "plain_bilinear", "channels": "RGB",
                "mean": [0], "std": [255]},
      "detector": {"head": "yolov8", "nms_iou": 0.7, "max_boxes": 300}})",
    R"({ // yolox
      "image": {"resize": "letterbox_top_left", "width": 640, "height": 640,
                "pad": 114, "filter": "plain_bilinear", "channels": "BGR",
                "mean": [0], "std": [1]},
      "detector": {"head": "yolox", "min_score": 0.3}})",
    R"({ // yunet
      "label_names": ["face"],
      "image": {"resize": "short_side", "short_side": 0, "pad_multiple": 32,
                "filter": "plain_bilinear", "channels": "BGR",
                "mean": [0], "std": [1]},
      "detector": {"head": "yunet"}})",
});
static_assert(kPresets.size() == ModelConfig::Preset_ARRAYSIZE);

// The picture is scaled as much beyond its crop as the family scales it.
void CropTo(int64_t side, Image& image) {
  side = std::clamp<int64_t>(side, 1, kMaxInputSide);
  image.set_short_side(
      static_cast<int>(side * image.short_side() / image.width()));
}

// For an export that fixes a size which the family usually leaves to the user.
void YieldToFixedSizes(const Shape& input, Image& image) {
  const ImageAxes axes =
      AxesOf(input[1] == 1 || input[1] == 3 ? Layout::kNCHW : Layout::kNHWC);
  const int64_t width = input[axes.width];
  if (input[axes.height] != kOpenSize) image.clear_height();
  if (width == kOpenSize) return;
  if (image.resize() == Image::CENTER_CROP) {
    CropTo(std::max(width, input[axes.height]), image);
  } else if (image.has_short_side()) {
    image.set_resize(image.has_pad_multiple() ? Image::LETTERBOX_TOP_LEFT
                                              : Image::STRETCH);
    image.clear_pad_multiple();
  }
  image.clear_width();
}

}  // namespace

absl::StatusOr<ConfigLayer> LayerOfPreset(const ModelConfig& stated,
                                          const ModelConfig& known,
                                          const Model& model) {
  const ModelConfig::Preset preset = stated.preset();
  ConfigLayer layer = {
      .source =
          "preset " + absl::AsciiStrToLower(ModelConfig::Preset_Name(preset))};
  ASSIGN_OR_RETURN(layer.config, ParseConfig(kPresets[preset]));
  if (known.label_names_size() > 0) layer.config.clear_label_names();
  const auto input =
      std::ranges::find(model.inputs, size_t{4},
                        [](const DataDesc& desc) { return desc.shape.size(); });
  Image& image = *layer.config.mutable_image();
  if (input != model.inputs.end()) YieldToFixedSizes(input->shape, image);
  if (image.resize() == Image::CENTER_CROP && image.has_width()) {
    const auto side = [](int own, int usual) { return own > 0 ? own : usual; };
    CropTo(std::max(side(stated.image().width(), image.width()),
                    side(stated.image().height(), image.height())),
           image);
  }
  return layer;
}

}  // namespace inferry
