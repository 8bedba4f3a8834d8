#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "engine/model/resolve.h"

namespace inferry {
namespace {

using config::Image;

static_assert(Image::TEXT_LINE == static_cast<int>(ResizeMode::kTextLine));
static_assert(Image::LANCZOS == static_cast<int>(Filter::kLanczos));
static_assert(Image::GRAY == static_cast<int>(Channels::kGray));

// In the order of Image::Layout.
constexpr std::array kLayouts = {Layout::kNCHW, Layout::kNHWC, Layout::kCHW,
                                 Layout::kHWC};

absl::StatusOr<int> ResolveInput(Image& image, const Model& model) {
  if (!image.has_input()) {
    std::vector<DataDesc> found;
    for (int i = 0; i < std::ssize(model.inputs); ++i) {
      const size_t rank = model.inputs[i].shape.size();
      if ((rank == 3 || rank == 4) && !model.IsAuxiliary(i)) {
        found.push_back(model.inputs[i]);
      }
    }
    if (found.size() != 1) {
      return Invalid(
          "image.input must name an input with 3 or 4 axes; the "
          "model has ",
          ListOf(model.inputs));
    }
    image.set_input(found[0].name);
  }
  ASSIGN_OR_RETURN(const int input,
                   FindTensor(model.inputs, image.input(), "image.input"));
  if (model.IsAuxiliary(input)) {
    return Invalid("image.input names \"", image.input(),
                   "\", which is a mask, a size or a constant");
  }
  return input;
}

bool CanHoldPicture(const Shape& shape, Layout layout) {
  const ImageAxes axes = AxesOf(layout);
  if (std::ssize(shape) != axes.rank) return false;
  const int64_t channels = shape[axes.channel];
  return channels == 1 || channels == 3 || channels == kOpenSize;
}

// The layouts that the graph leaves possible.
std::vector<Layout> PossibleLayouts(const DataDesc& input) {
  if (input.layout != Layout::kUndefined &&
      CanHoldPicture(input.shape, input.layout)) {
    return {input.layout};
  }
  std::vector<Layout> layouts;
  for (const Layout layout : kLayouts) {
    if (CanHoldPicture(input.shape, layout) &&
        input.shape[AxesOf(layout).channel] != kOpenSize) {
      layouts.push_back(layout);
    }
  }
  return layouts;
}

absl::StatusOr<Layout> ResolveLayout(Image& image, const DataDesc& input) {
  if (!image.has_layout()) {
    const std::vector<Layout> layouts = PossibleLayouts(input);
    if (layouts.size() != 1) {
      return Invalid("image.layout must say which axis of ",
                     ListOf({&input, 1}), " holds the 1 or 3 channels");
    }
    image.set_layout(static_cast<Image::Layout>(
        std::ranges::find(kLayouts, layouts[0]) - kLayouts.begin()));
  }
  const Layout layout = kLayouts[image.layout()];
  if (!CanHoldPicture(input.shape, layout)) {
    return Invalid("image.layout is ", NameOf(layout), ", but the input is ",
                   ListOf({&input, 1}));
  }
  return layout;
}

absl::StatusOr<Channels> ResolveChannels(Image& image, int64_t count) {
  if (!image.has_channels()) {
    image.set_channels(count == 1 ? Image::GRAY : Image::RGB);
  }
  if (count != kOpenSize && (count == 1) != (image.channels() == Image::GRAY)) {
    return Invalid("image.channels is ", Image::Channels_Name(image.channels()),
                   ", but the input has ", count,
                   count == 1 ? " channel: use GRAY" : " channels");
  }
  return static_cast<Channels>(image.channels());
}

absl::Status CheckRange(const char* key, int64_t value, int min, int max) {
  if (value >= min && value <= max) return absl::OkStatus();
  return Invalid("image.", key, " is ", value, "; expected ", min, " to ", max);
}

// One side of the input, from the graph or else from the config.
absl::StatusOr<int> ResolveSide(const char* key, int64_t fixed, bool is_stated,
                                int stated) {
  if (fixed == kOpenSize && !is_stated) {
    return Invalid(
        "image.", key,
        " is needed, because that dimension of the input is dynamic");
  }
  if (fixed != kOpenSize && is_stated && stated != fixed) {
    return Invalid("image.", key, " is ", stated, ", but the input's is ",
                   fixed);
  }
  const int64_t side = is_stated ? stated : fixed;
  RETURN_IF_ERROR(CheckRange(key, side, 1, kMaxInputSide));
  return static_cast<int>(side);
}

absl::Status ResolveInputSize(Image& image, int64_t width, int64_t height) {
  const bool is_open = width == kOpenSize && height == kOpenSize;
  if (!image.has_resize()) {
    const bool is_sized = !is_open || image.has_width() || image.has_height();
    image.set_resize(image.has_short_side()
                         ? (is_sized ? Image::CENTER_CROP : Image::SHORT_SIDE)
                         : (is_sized ? Image::STRETCH : Image::NONE));
  }
  const bool follows_picture =
      image.resize() == Image::SHORT_SIDE || image.resize() == Image::TEXT_PAGE;
  if (follows_picture && !is_open) {
    return Invalid(
        "image.resize ",
        absl::AsciiStrToLower(Image::Resize_Name(image.resize())),
        " needs an input of dynamic width and height; this one takes "
        "center_crop, letterbox or stretch");
  }
  if (image.resize() == Image::TEXT_LINE && width != kOpenSize)
    image.set_max_long_side(static_cast<int>(width));
  if (follows_picture || image.resize() == Image::NONE) {
    if (image.resize() == Image::NONE) image.clear_filter();
    if (width == kOpenSize || height == kOpenSize) {
      image.clear_width();
      image.clear_height();
      return absl::OkStatus();
    }
  }
  ASSIGN_OR_RETURN(
      width, ResolveSide("width", width, image.has_width(), image.width()));
  ASSIGN_OR_RETURN(height, ResolveSide("height", height, image.has_height(),
                                       image.height()));
  image.set_width(static_cast<int>(width));
  image.set_height(static_cast<int>(height));
  return absl::OkStatus();
}

// The size that a picture has before any crop.
absl::Status ResolveResizedSize(Image& image) {
  const bool crops = image.resize() == Image::CENTER_CROP;
  if (!crops || image.has_short_side()) {
    image.clear_stretch_width();
    image.clear_stretch_height();
  }
  if (image.resize() != Image::SHORT_SIDE) image.clear_side_multiple();
  RETURN_IF_ERROR(
      CheckRange("side_multiple", image.side_multiple(), 0, kMaxInputSide));
  if (image.resize() == Image::TEXT_LINE) {
    image.clear_short_side();
    if (!image.has_max_long_side()) image.set_max_long_side(kMaxInputSide);
    return CheckRange("max_long_side", image.max_long_side(), image.width(),
                      kMaxInputSide);
  }
  if (!crops && image.resize() != Image::SHORT_SIDE &&
      image.resize() != Image::TEXT_PAGE) {
    image.clear_short_side();
    image.clear_max_long_side();
    return absl::OkStatus();
  }
  if (image.has_stretch_width() || image.has_stretch_height()) {
    RETURN_IF_ERROR(
        CheckRange("stretch_width", image.stretch_width(), 1, kMaxInputSide));
    return CheckRange("stretch_height", image.stretch_height(), 1,
                      kMaxInputSide);
  }
  if (!image.has_short_side()) {
    if (!crops) {
      return Invalid("image.resize ",
                     absl::AsciiStrToLower(Image::Resize_Name(image.resize())),
                     " needs image.short_side");
    }
    image.set_short_side(std::max(image.width(), image.height()));
  }
  RETURN_IF_ERROR(
      CheckRange("short_side", image.short_side(), 0, kMaxInputSide));
  return CheckRange("max_long_side", image.max_long_side(), 0, kMaxInputSide);
}

absl::Status ResolvePerChannel(const char* key, double fallback, int channels,
                               google::protobuf::RepeatedField<double>& values,
                               std::array<float, 3>& result) {
  if (values.empty()) values.Add(fallback);
  if (values.size() != 1 && values.size() != channels) {
    return Invalid("image.", key, " has ", values.size(),
                   " values; expected one, or one for each of the input's ",
                   channels, " channels");
  }
  for (int c = 0; c < channels; ++c) {
    result[c] = static_cast<float>(values[values.size() == 1 ? 0 : c]);
    if (!std::isfinite(result[c]))
      return Invalid("image.", key, " is too large");
  }
  return absl::OkStatus();
}

// Whether normalising and then quantizing leaves each pixel value within a
// step of where `plain` puts it, as a converter's rounded numbers do.
bool ComesBackTo(const ImageSpec& spec, const LevelScale& plain) {
  for (int c = 0; c < spec.channel_count(); ++c) {
    for (const int pixel : {0, UINT8_MAX}) {
      const float stored =
          (pixel - spec.mean[c]) / spec.std[c] / spec.levels.scale +
          spec.levels.zero;
      if (!(std::abs(stored - (pixel + plain.zero)) <= 1.01F)) return false;
    }
  }
  return true;
}

absl::Status ResolveNormalization(Image& image, DType dtype,
                                  const std::optional<LevelScale>& scale,
                                  ImageSpec& spec) {
  const int channels = spec.channel_count();
  // In force, it is written down with a quantized model.
  image.set_mean_std_as_given(image.mean_std_as_given());
  RETURN_IF_ERROR(
      ResolvePerChannel("mean", 0, channels, *image.mutable_mean(), spec.mean));
  RETURN_IF_ERROR(
      ResolvePerChannel("std", 1, channels, *image.mutable_std(), spec.std));
  if (std::ranges::any_of(spec.std, [](float x) { return x <= 0; })) {
    return Invalid("image.std must be above 0");
  }
  if (dtype == DType::kBool || (dtype == DType::kI8 && !scale)) {
    return Invalid("an image input of type ", NameOf(dtype),
                   " cannot hold 0..255");
  }
  if (IsFloat(dtype)) return absl::OkStatus();
  const ImageSpec unchanged;
  const bool normalizes =
      spec.mean != unchanged.mean || spec.std != unchanged.std;
  if (normalizes && !scale) {
    return Invalid("image.mean and image.std need a floating-point input, not ",
                   NameOf(dtype));
  }
  spec.levels = scale.value_or(LevelScale());
  const LevelScale plain = {.zero = dtype == DType::kI8 ? INT8_MIN : 0};
  if (SizeOf(dtype) == 1 && (!normalizes || ComesBackTo(spec, plain))) {
    spec.mean = unchanged.mean;
    spec.std = unchanged.std;
    spec.levels = plain;
  }
  return absl::OkStatus();
}

// Where the resized picture lies in the input.
absl::Status ResolvePlacement(Image& image, bool is_open, ImageSpec& spec) {
  if (image.resize() != Image::CENTER_CROP) image.clear_round_crop();
  if (image.resize() != Image::LETTERBOX && image.resize() != Image::SHORT_SIDE)
    image.clear_pad_multiple();
  if (image.resize() == Image::TEXT_LINE) image.clear_pad();
  RETURN_IF_ERROR(CheckRange("pad", image.pad(), 0, UINT8_MAX));
  RETURN_IF_ERROR(
      CheckRange("pad_multiple", image.pad_multiple(), 0, kMaxInputSide));
  if (image.pad_multiple() > 0 && !is_open) {
    return Invalid(
        "image.pad_multiple needs an input of dynamic width and height");
  }
  spec.round_crop = image.round_crop();
  spec.pad_multiple = image.pad_multiple();
  spec.pad = static_cast<uint8_t>(image.pad());
  return absl::OkStatus();
}

absl::Status ResolveResize(Image& image, const Shape& shape, ImageSpec& spec) {
  const ImageAxes axes = AxesOf(spec.layout);
  if (!image.has_filter()) image.set_filter(Image::BILINEAR);
  RETURN_IF_ERROR(
      ResolveInputSize(image, shape[axes.width], shape[axes.height]));
  RETURN_IF_ERROR(ResolveResizedSize(image));
  RETURN_IF_ERROR(ResolvePlacement(
      image, shape[axes.width] == kOpenSize && shape[axes.height] == kOpenSize,
      spec));
  if (!image.has_jpeg_downscale() && image.resize() != Image::NONE)
    image.set_jpeg_downscale(false);
  spec.jpeg_downscale = image.jpeg_downscale();
  spec.resize = static_cast<ResizeMode>(image.resize());
  spec.filter = static_cast<Filter>(image.filter());
  spec.width = image.width();
  spec.height = image.height();
  spec.short_side = image.short_side();
  spec.max_long_side = image.max_long_side();
  spec.side_multiple = image.side_multiple();
  spec.aligns_faces = image.align_faces();
  if (spec.aligns_faces && spec.width == 0)
    return Invalid("image.align_faces needs image.width and image.height");
  spec.stretch_width = image.stretch_width();
  spec.stretch_height = image.stretch_height();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImageSpec> ResolveImage(Image& image, const Model& model) {
  ImageSpec spec;
  ASSIGN_OR_RETURN(spec.input, ResolveInput(image, model));
  const DataDesc& input = model.inputs[spec.input];
  ASSIGN_OR_RETURN(spec.layout, ResolveLayout(image, input));
  ASSIGN_OR_RETURN(
      spec.channels,
      ResolveChannels(image, input.shape[AxesOf(spec.layout).channel]));
  RETURN_IF_ERROR(ResolveResize(image, input.shape, spec));
  RETURN_IF_ERROR(ResolveNormalization(
      image, input.dtype, ScaleAt(model.input_scales, spec.input), spec));
  // For an input of bytes: the level that is nearest to 0 once normalised.
  if (spec.resize == ResizeMode::kTextLine) {
    spec.pad = static_cast<uint8_t>(
        std::lround(std::clamp<double>(image.mean(0), 0, UINT8_MAX)));
  }
  return spec;
}

}  // namespace inferry
