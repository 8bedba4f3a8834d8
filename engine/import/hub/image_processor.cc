#include "engine/import/hub/image_processor.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "engine/model/specs.h"

namespace inferry {
namespace {

using config::Image;
using PerChannel = std::array<double, 3>;

struct Statistics {
  PerChannel mean;
  PerChannel std;
};

constexpr Statistics kHalves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Statistics kImageNet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Statistics kClip = {{0.48145466, 0.4578275, 0.40821073},
                              {0.26862954, 0.26130258, 0.27577711}};

// Pillow's numbers for its filters.
enum Resample : uint8_t { kNearest, kLanczos, kBilinear, kBicubic };
constexpr std::array kFilters = {Image::NEAREST, Image::LANCZOS,
                                 Image::BILINEAR, Image::BICUBIC};

// What a `size` of one number means.
enum class Sizing : uint8_t { kSquare, kShortSide, kDetr, kConvNext };

constexpr int kDetrLongestEdge = 1333;
constexpr int kDefaultCrop = 224;
constexpr double kDefaultCropFraction = 0.875;
// From this size on, ConvNeXt's processor stretches instead of cropping.
constexpr int kConvNextStretchSize = 384;

// A processor's defaults, for the keys that its config leaves out.
struct Processor {
  const char* name;
  const char* model_types;
  Sizing sizing;
  int size;
  Resample resample;
  Statistics statistics;
  bool crops = false;
  bool normalizes = true;
  int side_multiple = 0;
};

constexpr auto kProcessors = std::to_array<Processor>({
    {"Beit", "beit data2vec-vision", Sizing::kSquare, 224, kBicubic, kHalves},
    {"Bit", "bit dinov2 focalnet", Sizing::kShortSide, 224, kBicubic, kClip,
     true},
    {"CLIP", "clip", Sizing::kShortSide, 224, kBicubic, kClip, true},
    {"ConditionalDetr", "conditional_detr", Sizing::kDetr, 800, kBilinear,
     kImageNet},
    {"ConvNext", "convnext convnextv2 cvt regnet resnet", Sizing::kConvNext,
     384, kBicubic, kHalves},
    {"DeformableDetr", "deformable_detr", Sizing::kDetr, 800, kBilinear,
     kImageNet},
    {"DeiT", "deit", Sizing::kSquare, 256, kBicubic, kHalves, true},
    {"Detr", "detr table-transformer", Sizing::kDetr, 800, kBilinear,
     kImageNet},
    {"MobileNetV1", "mobilenet_v1", Sizing::kShortSide, 256, kBilinear, kHalves,
     true},
    {"MobileNetV2", "mobilenet_v2", Sizing::kShortSide, 256, kBilinear, kHalves,
     true},
    {"RTDetr", "rt_detr rt_detr_v2 d_fine", Sizing::kSquare, 640, kBilinear,
     kImageNet, false, false},
    {"Siglip", "siglip", Sizing::kSquare, 224, kBicubic, kHalves},
    {"ViT", "vit swin swinv2", Sizing::kSquare, 224, kBilinear, kHalves},
    {"Yolos", "yolos", Sizing::kDetr, 800, kBilinear, kImageNet, false, true,
     16},
});

bool IsDefaultFor(const Processor& processor, const std::string& model_type) {
  const std::vector<std::string> types =
      absl::StrSplit(processor.model_types, ' ');
  return std::ranges::count(types, model_type) > 0;
}

absl::StatusOr<const Processor*> FindProcessor(const Json& json,
                                               const std::string& model_type) {
  const std::string type = json["image_processor_type"].String(
      json["feature_extractor_type"].String());
  absl::string_view name = type;
  for (const char* suffix :
       {"Fast", "Pil", "ImageProcessor", "FeatureExtractor"}) {
    absl::ConsumeSuffix(&name, suffix);
  }
  std::vector<const char*> known;
  for (const Processor& processor : kProcessors) {
    if (type.empty() ? IsDefaultFor(processor, model_type)
                     : name == processor.name) {
      return &processor;
    }
    known.push_back(processor.name);
  }
  return Unsupported(
      "the image processor ", type.empty() ? "of model_type \"" : "\"",
      type.empty() ? model_type : type, "\" is not supported (those of ",
      absl::StrJoin(known, ", "), " are)");
}

// Sides past the limit stay past it, for Configure to refuse.
int Side(const Json& value, int fallback = 0) {
  return static_cast<int>(
      std::clamp<int64_t>(value.Int(fallback), -1, INT32_MAX));
}

// Either a width and height, or a short side with perhaps a cap.
struct SizeSetting {
  int height = 0;
  int width = 0;
  int shortest_edge = 0;
  int longest_edge = 0;
};

absl::StatusOr<SizeSetting> ReadSize(const Json& value, int fallback,
                                     bool is_square) {
  SizeSetting size;
  int keys = 0;
  if (value.is_object()) {
    size = {Side(value["height"]), Side(value["width"]),
            Side(value["shortest_edge"]), Side(value["longest_edge"])};
    for (const std::string& key : value.Keys())
      keys += value[key].is_null() ? 0 : 1;
  } else if (value.is_list()) {
    const std::vector<Json> sides = value.Items();
    if (sides.size() == 2) size = {Side(sides[0]), Side(sides[1])};
    keys = 2;
  } else {
    const int side = Side(value, fallback);
    size = is_square ? SizeSetting{side, side}
                     : SizeSetting{.shortest_edge = side};
    keys = is_square ? 2 : 1;
  }
  if ((size.height > 0 && size.width > 0 && keys == 2) ||
      (size.shortest_edge > 0 && keys == (size.longest_edge > 0 ? 2 : 1))) {
    return size;
  }
  return Unsupported(value.key_path(), " is ", value.Dump(),
                     "; expected height and width, or shortest_edge with or "
                     "without longest_edge");
}

void SetInputSize(Image::Resize resize, int height, int width, Image& image) {
  image.set_resize(resize);
  image.set_height(height);
  image.set_width(width);
}

absl::Status ReadConvNextSize(const Json& json, int side, Image& image) {
  const double fraction = json["crop_pct"].Number(kDefaultCropFraction);
  if (side <= 0 || fraction <= 0 || side / fraction > kMaxInputSide) {
    return Invalid(
        "this processor needs a shortest_edge and a crop_pct above 0");
  }
  const bool crops = side < kConvNextStretchSize;
  SetInputSize(crops ? Image::CENTER_CROP : Image::STRETCH, side, side, image);
  if (crops) image.set_short_side(static_cast<int>(side / fraction));
  return absl::OkStatus();
}

absl::Status ReadResize(const Json& json, const Processor& processor,
                        Image& image) {
  image.set_resize(Image::NONE);
  if (!json["do_resize"].Bool(true)) return absl::OkStatus();
  const int64_t resample = json["resample"].Int(processor.resample);
  if (resample < 0 || resample >= std::ssize(kFilters)) {
    return Unsupported("resample is ", resample, "; expected 0 to 3");
  }
  image.set_filter(kFilters[resample]);
  ASSIGN_OR_RETURN(SizeSetting size,
                   ReadSize(json["size"], processor.size,
                            processor.sizing == Sizing::kSquare));
  if (processor.sizing == Sizing::kConvNext)
    return ReadConvNextSize(json, size.shortest_edge, image);
  if (size.shortest_edge == 0) {
    SetInputSize(Image::STRETCH, size.height, size.width, image);
    return absl::OkStatus();
  }
  if (processor.sizing == Sizing::kDetr && !json["size"].is_object()) {
    size.longest_edge = Side(json["max_size"], kDetrLongestEdge);
  }
  image.set_resize(Image::SHORT_SIDE);
  image.set_short_side(size.shortest_edge);
  if (processor.side_multiple > 0)
    image.set_side_multiple(processor.side_multiple);
  if (size.longest_edge > 0) image.set_max_long_side(size.longest_edge);
  return absl::OkStatus();
}

absl::Status ReadCrop(const Json& json, const Processor& processor,
                      Image& image) {
  if (!json["do_center_crop"].Bool(processor.crops)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const SizeSetting crop,
                   ReadSize(json["crop_size"], kDefaultCrop, true));
  if (crop.width == image.width() && crop.height == image.height())
    return absl::OkStatus();
  if (image.resize() == Image::CENTER_CROP)
    return Unsupported("a second crop is not supported");
  if (image.resize() == Image::STRETCH) {
    image.set_stretch_height(image.height());
    image.set_stretch_width(image.width());
  } else if (image.resize() == Image::NONE) {
    image.set_short_side(0);
  }
  SetInputSize(Image::CENTER_CROP, crop.height, crop.width, image);
  return absl::OkStatus();
}

// In units of 0..255, as inferry.json has them.
void ReadStatistic(const Json& values, const PerChannel& fallback,
                   double rescale,
                   google::protobuf::RepeatedField<double>& result) {
  for (const Json& value : values.Items())
    result.Add(value.Number(0) / rescale);
  if (!result.empty()) return;
  for (const double value : fallback) result.Add(value / rescale);
}

absl::Status ReadNormalization(const Json& json, const Processor& processor,
                               Image& image) {
  const double rescale = json["do_rescale"].Bool(true)
                             ? json["rescale_factor"].Number(1.0 / UINT8_MAX)
                             : 1;
  if (rescale <= 0) return Invalid("rescale_factor must be above 0");
  if (!json["do_normalize"].Bool(processor.normalizes)) {
    image.add_std(1 / rescale);
    return absl::OkStatus();
  }
  ReadStatistic(json["image_mean"], processor.statistics.mean, rescale,
                *image.mutable_mean());
  ReadStatistic(json["image_std"], processor.statistics.std, rescale,
                *image.mutable_std());
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadImageProcessor(const Json& json, const std::string& model_type,
                                Image& image) {
  ASSIGN_OR_RETURN(const Processor* processor, FindProcessor(json, model_type));
  // Without a pad_size, do_pad only evens out a batch, which is never uneven
  // here.
  if (!json["pad_size"].is_null() &&
      json["do_pad"].Bool(processor->sizing == Sizing::kDetr)) {
    return Unsupported("pad_size is not supported");
  }
  RETURN_IF_ERROR(ReadResize(json, *processor, image));
  RETURN_IF_ERROR(ReadCrop(json, *processor, image));
  return ReadNormalization(json, *processor, image);
}

}  // namespace inferry
