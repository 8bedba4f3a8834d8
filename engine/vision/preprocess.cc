#include "engine/vision/preprocess.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "engine/vision/orientation.h"
#include "engine/vision/pixel_loops.h"
#include "engine/vision/resize.h"

namespace inferry {
namespace {

constexpr int64_t kPixelValues = 256;

float NormalizedLevel(const ImageSpec& spec, int channel, int raw) {
  return (static_cast<float>(raw) - spec.mean[channel]) / spec.std[channel];
}

// Whether it is padded after normalising, with a value that no pixel has.
bool PadsWithZeros(const ImageSpec& spec) {
  return spec.resize == ResizeMode::kTextLine;
}

// The input's value for each channel and pixel value.
absl::StatusOr<Tensor> ValueTable(const ImageSpec& spec, DType dtype) {
  std::vector<float> values;
  for (int c = 0; c < spec.channel_count(); ++c) {
    for (int raw = 0; raw < kPixelValues; ++raw) {
      const float value = NormalizedLevel(spec, c, raw);
      values.push_back(IsFloat(dtype) ? value
                                      : std::round(value / spec.levels.scale) +
                                            spec.levels.zero);
    }
  }
  return MakeTensor(dtype, {spec.channel_count(), kPixelValues}, values);
}

// Elements are only copied, so their size stands for their type.
template <int64_t kBytes>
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

  // `table` is the ValueTable.
  InputWriter(const ImageSpec& spec, Size size, Tensor table, Tensor& pixels)
      : spec_(spec),
        channels_(spec.channel_count()),
        is_planar_(AxesOf(spec.layout).channel < AxesOf(spec.layout).width),
        area_(size.area()),
        padding_(size.width, spec.pad),
        table_(std::move(table)),
        pixels_(pixels) {}

  // `at` counts pixels in reading order, and `step` is from one to the next.
  void Write(const RawPixels& raw, int64_t at, int64_t count, int64_t step) {
    if (pixels_.dtype() == DType::kF32 && step == 1) {
      WriteFloats(raw, at, count);
    } else {
      WriteFromTable(raw, at, count, step);
    }
  }

  // No more than a row.
  void Pad(int64_t at, int64_t count) {
    Write({padding_.data(), padding_.data(), padding_.data()}, at, count, 1);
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

  void WriteFromTable(const RawPixels& raw, int64_t at, int64_t count,
                      int64_t step) {
    const size_t bytes = SizeOf(pixels_.dtype());
    auto* look_up = LookUp<1>;
    if (bytes == 2) look_up = LookUp<2>;
    if (bytes == 4) look_up = LookUp<4>;
    if (bytes == 8) look_up = LookUp<8>;
    for (int c = 0; c < channels_; ++c) {
      look_up(raw[c], count, table_.bytes() + c * kPixelValues * bytes,
              is_planar_ ? step : step * channels_,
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

absl::Status PadAround(Rect covered, Size input, InputWriter& writer) {
  const int64_t width = input.width;
  const int right = covered.left + covered.size.width;
  Pacer pacer;
  for (int y = 0; y < input.height; ++y) {
    if (y < covered.top || y >= covered.top + covered.size.height) {
      writer.Pad(y * width, width);
    } else {
      writer.Pad(y * width, covered.left);
      writer.Pad(y * width + right, width - right);
    }
    RETURN_IF_ERROR(pacer.Spend(width));
  }
  return absl::OkStatus();
}

}  // namespace

Resampling ResamplingFor(const RowFormat& format, const ImageSpec& spec,
                         const Geometry& geometry) {
  const Rect covered = geometry.Covered();
  return Resampling::Of(
      format, geometry.resized,
      {covered.left - geometry.left, covered.top - geometry.top, covered.size},
      spec.filter);
}

PictureInput DescribePictureInput(const ImageSpec& spec) {
  const ImageAxes axes = AxesOf(spec.layout);
  PictureInput input = {spec.input, axes.channel, axes.height, axes.width,
                        spec.channels == Channels::kBGR};
  for (int c = 0; c < spec.channel_count(); ++c) {
    for (int raw = 0; raw < kPixelValues; ++raw)
      input.values.push_back(NormalizedLevel(spec, c, raw));
    input.values.push_back(
        PadsWithZeros(spec) ? 0 : NormalizedLevel(spec, c, spec.pad));
  }
  return input;
}

absl::Status WritePicture(PixelRowSource rows, const RowFormat& format,
                          const ImageSpec& spec, const Geometry& geometry,
                          Tensor& pixels) {
  const Rect covered = geometry.Covered();
  Resizer resizer(ResamplingFor(format, spec, geometry), spec.channel_count());
  InputWriter::RawPixels raw = {};
  for (int c = 0; c < spec.channel_count(); ++c) {
    raw[c] = resizer.plane(spec.channels == Channels::kBGR ? 2 - c : c);
  }
  ASSIGN_OR_RETURN(Tensor table, ValueTable(spec, pixels.dtype()));
  InputWriter writer(spec, geometry.input, std::move(table), pixels);
  if (PadsWithZeros(spec) && IsFloat(pixels.dtype())) {
    std::memset(pixels.mutable_bytes(), 0, pixels.byte_size());
  } else {
    RETURN_IF_ERROR(PadAround(covered, geometry.input, writer));
  }

  const int64_t pitch = geometry.input.width;
  const PixelSteps turn = PixelStepsOf(format.orientation, covered.size, pitch);
  int64_t at = covered.top * pitch + covered.left + turn.origin;
  Pacer pacer;
  return rows([&](const uint8_t* rgb) -> absl::Status {
    resizer.Add(rgb);
    for (; resizer.ComputeRow(); at += turn.down) {
      writer.Write(raw, at, resizer.width(), turn.across);
      RETURN_IF_ERROR(pacer.Spend(resizer.width()));
    }
    return pacer.Spend(format.size().width);
  });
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
