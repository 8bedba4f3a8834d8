#include "engine/vision/record_writer.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/picture_record.h"
#include "engine/vision/orientation.h"
#include "engine/vision/preprocess.h"
#include "engine/vision/resize.h"

namespace inferry {
namespace {

constexpr int64_t kRecordWord = sizeof(int32_t);
constexpr int64_t kRecordHeaderWords = sizeof(PictureRecord) / kRecordWord;

int PixelsRead(const Taps& taps) {
  return taps.end(taps.size() - 1) - taps.first(0);
}

int WordsPerTap(int most_weights) {
  return PictureRecord::Pass::kWordsBeforeWeights + most_weights;
}

int64_t WordsOfTaps(const Taps& taps) {
  return int64_t{taps.size()} * WordsPerTap(taps.most_weights());
}

int64_t FirstPixelOf(const Resampling& how) {
  return kRecordWord *
         (kRecordHeaderWords + WordsOfTaps(how.across) + WordsOfTaps(how.down));
}

int64_t BytesOfRecord(const Resampling& how, int channels) {
  return FirstPixelOf(how) +
         int64_t{channels} * PixelsRead(how.across) * PixelsRead(how.down);
}

// Writes the taps in the upright picture's order.
void WriteTaps(const Taps& taps, const PictureRecord::Pass& pass,
               bool is_mirrored, std::span<int32_t> words) {
  for (int i = 0; i < taps.size(); ++i) {
    const int64_t position = is_mirrored ? taps.size() - 1 - i : i;
    int32_t* tap = &words[pass.first_tap_word + position * pass.tap_words];
    *tap++ = (taps.first(i) - taps.first(0)) * pass.pixel_step;
    *tap++ = static_cast<int32_t>(taps.weights(i).size());
    std::ranges::copy(taps.weights(i), tap);
  }
}

void SetRounding(const Rounding& rounding, PictureRecord::Pass& pass) {
  pass.product_shift = rounding.product_shift;
  pass.half = rounding.half;
  pass.shift = rounding.shift;
  pass.max = rounding.max;
}

// Writes all but the pixels, and gives where they go.
uint8_t* StartRecord(const Resampling& how, int orientation, Rect covered,
                     int channels, Tensor& tensor) {
  const PictureRecord::Pass across = {
      .is_horizontal = SwapsAxes(orientation) ? 0 : 1,
      .first_tap_word = kRecordHeaderWords,
      .tap_words = WordsPerTap(how.across.most_weights()),
      .pixel_step = channels};
  const PictureRecord::Pass down = {
      .is_horizontal = 1 - across.is_horizontal,
      .first_tap_word =
          static_cast<int32_t>(kRecordHeaderWords + WordsOfTaps(how.across)),
      .tap_words = WordsPerTap(how.down.most_weights()),
      .pixel_step = channels * PixelsRead(how.across)};
  const std::span<int32_t> words = tensor.mutable_values<int32_t>();
  WriteTaps(how.across, across, ReadsRightToLeft(orientation), words);
  WriteTaps(how.down, down, ReadsBottomUp(orientation), words);
  PictureRecord record = {
      .bytes = static_cast<int32_t>(BytesOfRecord(how, channels)),
      .left = covered.left,
      .top = covered.top,
      .width = covered.size.width,
      .height = covered.size.height,
      .first_pixel = static_cast<int32_t>(FirstPixelOf(how)),
      .inner = how.down_first ? down : across,
      .outer = how.down_first ? across : down};
  SetRounding(how.first_rounding(), record.inner);
  SetRounding(how.second_rounding(), record.outer);
  std::memcpy(words.data(), &record, sizeof(record));
  return reinterpret_cast<uint8_t*>(words.data()) + record.first_pixel;
}

absl::Status CopyWhatIsRead(PixelRowSource rows, int width,
                            const Resampling& how, int channels, uint8_t* to) {
  const int64_t count = PixelsRead(how.across);
  int y = -how.down.first(0);
  Pacer pacer;
  return rows([&](const uint8_t* rgb) {
    if (y >= 0 && y < PixelsRead(how.down)) {
      CopyPixels(rgb + int64_t{3} * how.across.first(0), count, channels,
                 to + y * count * channels);
    }
    ++y;
    return pacer.Spend(width);
  });
}

absl::Status CopyResized(PixelRowSource rows, int width, Resampling how,
                         int channels, uint8_t* to) {
  Resizer resizer(std::move(how), channels);
  Pacer pacer;
  return rows([&](const uint8_t* rgb) -> absl::Status {
    resizer.Add(rgb);
    while (resizer.ComputeRow()) {
      for (int c = 0; c < channels; ++c) {
        const int32_t* const plane = resizer.plane(c);
        for (int64_t x = 0, end = resizer.width(); x < end; ++x)
          to[x * channels + c] = static_cast<uint8_t>(plane[x]);
      }
      to += int64_t{channels} * resizer.width();
      RETURN_IF_ERROR(pacer.Spend(resizer.width()));
    }
    return pacer.Spend(width);
  });
}

}  // namespace

bool HasRoomForRecord(const ImageSpec& spec, Size input) {
  const int64_t values = spec.channel_count() * input.area();
  const int64_t words = kRecordHeaderWords +
                        WordsPerTap(1) * (int64_t{input.width} + input.height);
  // Offsets have 32 bits.
  return words * kRecordWord + values <= values * kRecordWord &&
         values * kRecordWord <= INT32_MAX;
}

absl::Status WritePictureRecord(PixelRowSource rows, const RowFormat& format,
                                const ImageSpec& spec, const Geometry& geometry,
                                Tensor& record) {
  const int channels = spec.channel_count();
  const int width = format.size().width;
  const auto start = [&](const Resampling& how) {
    return StartRecord(how, format.orientation, geometry.Covered(), channels,
                       record);
  };
  Resampling how = ResamplingFor(format, spec, geometry);
  if (std::cmp_less_equal(BytesOfRecord(how, channels), record.byte_size()))
    return CopyWhatIsRead(rows, width, how, channels, start(how));
  uint8_t* const pixels =
      start(Resampling::Identity({how.across.size(), how.down.size()}));
  return CopyResized(rows, width, std::move(how), channels, pixels);
}

}  // namespace inferry
