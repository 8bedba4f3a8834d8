#include "engine/import/hub/timm_settings.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/model/specs.h"

namespace inferry {
namespace {

using config::Image;

constexpr double kDefaultCropFraction = 0.875;

absl::Status ReadTimmSizes(const Json& transform, Image& image) {
  const std::vector<Json> size = transform["input_size"].Items();
  const double fraction = transform["crop_pct"].Number(kDefaultCropFraction);
  const int64_t height = size.size() == 3 ? size[1].Int(0) : 0;
  const int64_t width = size.size() == 3 ? size[2].Int(0) : 0;
  if (std::min(height, width) < 1 || fraction <= 0 || fraction > 1 ||
      static_cast<double>(std::max(height, width)) / fraction > kMaxInputSide) {
    return Invalid(
        "pretrained_cfg needs an input_size of channels, height and width, and "
        "a crop_pct from 0 to 1");
  }
  const auto before_crop = [&](int64_t side) {
    return static_cast<int>(static_cast<double>(side) / fraction);
  };
  image.set_resize(Image::CENTER_CROP);
  image.set_round_crop(true);
  image.set_height(static_cast<int>(height));
  image.set_width(static_cast<int>(width));
  const std::string mode = transform["crop_mode"].String("center");
  if (mode == "squash") {
    image.set_stretch_height(before_crop(height));
    image.set_stretch_width(before_crop(width));
  } else if (mode == "center" && height == width) {
    image.set_short_side(before_crop(height));
  } else {
    return Unsupported("pretrained_cfg.crop_mode is \"", mode,
                       "\"; squash is supported, and center on a square");
  }
  return absl::OkStatus();
}

absl::Status ReadTimmTransform(const Json& transform, Image& image) {
  RETURN_IF_ERROR(ReadTimmSizes(transform, image));
  const std::string name = transform["interpolation"].String("bicubic");
  Image::Filter filter = Image::BICUBIC;
  if (!Image::Filter_Parse(absl::AsciiStrToUpper(name), &filter))
    return Unsupported("pretrained_cfg.interpolation \"", name,
                       "\" is not supported");
  image.set_filter(filter);
  for (const Json& value : transform["mean"].Items())
    image.add_mean(value.Number(0) * UINT8_MAX);
  for (const Json& value : transform["std"].Items())
    image.add_std(value.Number(0) * UINT8_MAX);
  if (image.mean().empty() || image.std().empty())
    return Invalid("pretrained_cfg needs a mean and a std");
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadTimmSettings(const Json& json,
                              std::span<const DataDesc> outputs,
                              config::ModelConfig& config) {
  RETURN_IF_ERROR(
      ReadTimmTransform(json["pretrained_cfg"], *config.mutable_image()));
  if (json["label_names"].is_list()) {
    config.clear_label_names();
    for (const Json& name : json["label_names"].Items())
      config.add_label_names(name.String());
  }
  const auto has = [&](const char* name) {
    return std::ranges::count(outputs, name, &DataDesc::name) > 0;
  };
  if (has("features")) config.mutable_embedder()->set_output("features");
  if (has("logits")) config.mutable_classifier()->set_output("logits");
  // An export has one output, under any name.
  if (outputs.size() == 1 && !has("features")) {
    if (json["num_classes"].Int(json["pretrained_cfg"]["num_classes"].Int(1)) >
        0) {
      config.mutable_classifier();
    } else {
      config.mutable_embedder();
    }
  }
  return absl::OkStatus();
}

}  // namespace inferry
