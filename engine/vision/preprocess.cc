#include "engine/vision/preprocess.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "engine/vision/pixel_loops.h"
#include "engine/vision/resize.h"

namespace inferry {
namespace {

constexpr int64_t kPixelValues = 256;

// The input's value for each channel and pixel value.
absl::StatusOr<Tensor> ValueTable(const ImageSpec& spec, DType dtype) {
  std::vector<float> values;
  for (int c = 0; c < spec.channel_count(); ++c) {
    for (int raw = 0; raw < kPixelValues; ++raw) {
      const float value =
          (static_cast<float>(raw) - spec.mean[c]) / spec.std[c];
      values.push_back(IsFloat(dtype) ? value
                                      : std::round(value / spec.levels.scale) +
                                            spec.levels.zero);
    }
  }
  return MakeTensor(dtype, {spec.channel_count(), kPixelValues}, values);
}

// Elements are only copied, so their size stands for their type.
template <size_t kBytes>
void LookUp(const int32_t* raw, int64_t count, const std::byte* table,
            int64_t step, std::byte* out) {
  for (int64_t x = 0; x < count; ++x) {
    std::copy_n(table + raw[x] * kBytes, kBytes, out + x * step * kBytes);
  }
}

// Normalises runs of pixels into one picture's input, in its type and layout.
class InputWriter {
 public:
  using RawPixels = std::array<const int32_t*, 3>;  // In the network's order.

  // `table` is the ValueTable, which f32 does without.
  InputWriter(const ImageSpec& spec, Size size, Tensor table, Tensor& pixels)
      : spec_(spec),
        channels_(spec.channel_count()),
        is_planar_(AxesOf(spec.layout).channel < AxesOf(spec.layout).width),
        area_(size.area()),
        padding_(size.width, spec.pad),
        table_(std::move(table)),
        pixels_(pixels) {}

  // `at` counts pixels in reading order. A run is no longer than a row.
  void Write(const RawPixels& raw, int64_t at, int64_t count) {
    if (pixels_.dtype() == DType::kF32) {
      WriteFloats(raw, at, count);
    } else {
      WriteFromTable(raw, at, count);
    }
  }

  void Pad(int64_t at, int64_t count) {
    Write({padding_.data(), padding_.data(), padding_.data()}, at, count);
  }

 private:
  int64_t Place(int channel, int64_t at) const {
    return is_planar_ ? channel * area_ + at : at * channels_ + channel;
  }

  void WriteFloats(const RawPixels& raw, int64_t at, int64_t count) {
    std::array<PixelPlane, 3> planes;
    for (int c = 0; c < channels_; ++c) {
      planes[c] = {raw[c], spec_.mean[c], spec_.std[c]};
    }
    float* out = pixels_.mutable_values<float>().data();
    const int together = is_planar_ ? 1 : channels_;
    for (int c = 0; c < channels_; c += together) {
      Normalize(std::span(planes).subspan(c, together), count,
                out + Place(c, at));
    }
  }

  void WriteFromTable(const RawPixels& raw, int64_t at, int64_t count) {
    const size_t bytes = SizeOf(pixels_.dtype());
    auto* look_up = LookUp<1>;
    if (bytes == 2) look_up = LookUp<2>;
    if (bytes == 4) look_up = LookUp<4>;
    if (bytes == 8) look_up = LookUp<8>;
    for (int c = 0; c < channels_; ++c) {
      look_up(raw[c], count, table_.bytes() + c * kPixelValues * bytes,
              is_planar_ ? 1 : channels_,
              pixels_.mutable_bytes() + Place(c, at) * bytes);
    }
  }

  const ImageSpec& spec_;
  const int channels_;
  const bool is_planar_;
  const int64_t area_;
  const std::vector<int32_t> padding_;
  const Tensor table_;
  Tensor& pixels_;
};

}  // namespace

absl::Status WritePicture(ScaledPicture rgb, const ImageSpec& spec,
                          const Geometry& geometry, Tensor& pixels) {
  if (spec.channels == Channels::kGray)
    RETURN_IF_ERROR(ConvertToGray(rgb.picture));
  const Rect covered = geometry.Covered();
  Resizer resizer(
      rgb, geometry.resized,
      {covered.left - geometry.left, covered.top - geometry.top, covered.size},
      spec.filter);
  InputWriter::RawPixels raw = {};
  for (int c = 0; c < spec.channel_count(); ++c) {
    raw[c] = resizer.plane(spec.channels == Channels::kBGR ? 2 - c : c);
  }
  ASSIGN_OR_RETURN(Tensor table, ValueTable(spec, pixels.dtype()));
  InputWriter writer(spec, geometry.input, std::move(table), pixels);
  const int64_t width = geometry.input.width;
  const int right = covered.left + covered.size.width;
  const int64_t pixels_per_row =
      width + rgb.picture.size.area() / geometry.resized.height;
  Pacer pacer;
  for (int y = 0; y < geometry.input.height; ++y) {
    RETURN_IF_ERROR(pacer.Spend(pixels_per_row));
    if (y < covered.top || y >= covered.top + covered.size.height) {
      writer.Pad(y * width, width);
      continue;
    }
    resizer.ComputeRow(y - covered.top);
    writer.Pad(y * width, covered.left);
    writer.Write(raw, y * width + covered.left, covered.size.width);
    writer.Pad(y * width + right, width - right);
  }
  return absl::OkStatus();
}

void WritePixelMask(const Geometry& geometry, Tensor& tensor) {
  // Some exports fix the mask at a size of their own.
  const int64_t height = tensor.shape()[1];
  const int64_t width = tensor.shape()[2];
  const Rect covered = geometry.Covered();
  const auto is_inside = [](int64_t position, int begin, int count) {
    return position >= begin && position < begin + count;
  };
  std::vector<float> line(width);
  for (int64_t x = 0; x < width; ++x) {
    line[x] = is_inside(x * geometry.input.width / width, covered.left,
                        covered.size.width)
                  ? 1
                  : 0;
  }
  const std::vector<float> blank(width);
  const Tensor lines = tensor.Reshaped({height, width});
  for (int64_t y = 0; y < height; ++y) {
    Tensor row = lines.Rows(y, 1);
    const bool inside = is_inside(y * geometry.input.height / height,
                                  covered.top, covered.size.height);
    Store<float>(inside ? line : blank, row);
  }
}

void WritePictureSize(const Geometry& geometry, Tensor& tensor) {
  Store<int64_t>(
      std::array<int64_t, 2>{geometry.picture.width, geometry.picture.height},
      tensor);
}

void WriteRepeated(const std::vector<double>& values, Tensor& tensor) {
  std::vector<double> all(tensor.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = values[i % values.size()];
  Store<double>(all, tensor);
}

}  // namespace inferry
