#include "engine/vision/preprocess.h"

#include <array>
#include <utility>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "engine/vision/resize.h"

namespace inferry {
namespace {

constexpr int64_t kLevels = 256;

// The input's value for each channel and level.
absl::StatusOr<Tensor> LevelTable(const ImageSpec& spec, DType dtype) {
  std::vector<float> values;
  for (int c = 0; c < spec.channel_count(); ++c) {
    for (int level = 0; level < kLevels; ++level) {
      values.push_back((static_cast<float>(level) - spec.mean[c]) /
                       spec.std[c]);
    }
  }
  return MakeTensor(dtype, {spec.channel_count(), kLevels}, values);
}

// Elements are only copied, so their size stands for their type.
template <size_t kBytes>
void WriteLevels(const Picture& picture, const ImageSpec& spec,
                 const Geometry& geometry, const Tensor& table,
                 Tensor& pixels) {
  using Element = std::array<std::byte, kBytes>;
  const Rect covered = geometry.Covered();
  const int64_t channels = picture.channels;
  const bool is_planar =
      AxesOf(spec.layout).channel < AxesOf(spec.layout).width;
  const int64_t step = is_planar ? 1 : channels;
  const int64_t width = geometry.input.width;
  for (int y = 0; y < geometry.input.height; ++y) {
    const bool has_pixels =
        y >= covered.top && y < covered.top + covered.size.height;
    const int64_t begin = has_pixels ? covered.left : width;
    const int64_t end = has_pixels ? begin + covered.size.width : width;
    for (int64_t c = 0; c < channels; ++c) {
      const Element* levels = &table.values<Element>()[c * kLevels];
      const Element pad = levels[spec.pad];
      Element* out =
          &pixels.mutable_values<Element>()
               [(is_planar ? c * geometry.input.area() : c) + y * width * step];
      const uint8_t* in = picture.row(has_pixels ? y - covered.top : 0) +
                          (spec.channels == Channels::kBGR ? 2 - c : c);
      for (int64_t x = 0; x < begin; ++x) out[x * step] = pad;
      for (int64_t x = begin; x < end; ++x)
        out[x * step] = levels[in[(x - begin) * channels]];
      for (int64_t x = end; x < width; ++x) out[x * step] = pad;
    }
  }
}

}  // namespace

absl::Status WritePicture(Picture rgb, const ImageSpec& spec,
                          const Geometry& geometry, Tensor& pixels) {
  Picture picture =
      spec.channels == Channels::kGray ? ToGray(rgb) : std::move(rgb);
  const Rect covered = geometry.Covered();
  if (picture.size != geometry.resized || picture.size != covered.size) {
    const Rect window = {covered.left - geometry.left,
                         covered.top - geometry.top, covered.size};
    picture = Resize(picture, geometry.resized, window, spec.filter);
  }
  ASSIGN_OR_RETURN(const Tensor table, LevelTable(spec, pixels.dtype()));
  const size_t bytes = SizeOf(pixels.dtype());
  auto* write = WriteLevels<1>;
  if (bytes == 2) write = WriteLevels<2>;
  if (bytes == 4) write = WriteLevels<4>;
  if (bytes == 8) write = WriteLevels<8>;
  write(picture, spec, geometry, table, pixels);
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
