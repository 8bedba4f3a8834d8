#include "engine/vision/resize.h"

#include <algorithm>
#include <array>
#include <vector>

#include "engine/vision/taps.h"

namespace inferry {
namespace {

// Pillow rounds and clamps between its two passes, so their order shows in the
// pixels. This is its choice as of version 13.
bool ResamplesColumnsFirst(Size from, Size to) {
  return from.height - to.height > std::max(0, 2 * (from.width - to.width));
}

uint8_t RoundPillowSum(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(
      (sum + (1 << (kPillowBits - 1))) >> kPillowBits, 0, UINT8_MAX));
}

template <int kChannels>
void SumAlongRow(const uint8_t* row, const Taps& taps, int32_t* sums) {
  for (int x = 0; x < taps.size(); ++x) {
    const uint8_t* pixel = row + int64_t{taps.first(x)} * kChannels;
    std::array<int32_t, kChannels> sum = {};
    for (const int32_t weight : taps.weights(x)) {
      for (int32_t& channel : sum) channel += weight * *pixel++;
    }
    sums = std::ranges::copy(sum, sums).out;
  }
}

void SumAlongRow(const Picture& picture, int y, const Taps& taps,
                 std::vector<int32_t>& sums) {
  sums.resize(int64_t{taps.size()} * picture.channels);
  if (picture.channels == 3) {
    SumAlongRow<3>(picture.row(y), taps, sums.data());
  } else {
    SumAlongRow<1>(picture.row(y), taps, sums.data());
  }
}

// Rows [begin, end) at their new width.
Picture ResampleRows(const Picture& picture, const Taps& taps, int begin,
                     int end) {
  Picture result = Picture::Black({taps.size(), end - begin}, picture.channels);
  std::vector<int32_t> sums;
  for (int y = begin; y < end; ++y) {
    SumAlongRow(picture, y, taps, sums);
    std::ranges::transform(sums, result.row(y - begin), RoundPillowSum);
  }
  return result;
}

// `picture` holds the rows from `first_row` on.
Picture ResampleColumns(const Picture& picture, const Taps& taps,
                        int first_row) {
  Picture result =
      Picture::Black({picture.size.width, taps.size()}, picture.channels);
  std::vector<int32_t> sums(picture.row_bytes());
  for (int y = 0; y < taps.size(); ++y) {
    std::ranges::fill(sums, 0);
    const uint8_t* value = picture.row(taps.first(y) - first_row);
    for (const int32_t weight : taps.weights(y)) {
      for (int32_t& sum : sums) sum += weight * *value++;
    }
    std::ranges::transform(sums, result.row(y), RoundPillowSum);
  }
  return result;
}

// OpenCV does not round between its passes, but drops low bits before each
// product so that it fits 32 bits.
Picture ResizeAsOpenCv(const Picture& picture, const Taps& across,
                       const Taps& down) {
  Picture result =
      Picture::Black({across.size(), down.size()}, picture.channels);
  std::vector<int32_t> row;
  std::vector<int32_t> quarters(result.row_bytes());
  int row_index = -1;
  for (int y = 0; y < down.size(); ++y) {
    std::ranges::fill(quarters, 0);
    int source = down.first(y);
    for (const int32_t weight : down.weights(y)) {
      if (source != row_index) SumAlongRow(picture, source, across, row);
      row_index = source++;
      for (size_t i = 0; i < row.size(); ++i)
        quarters[i] += (weight * (row[i] >> 4)) >> 16;
    }
    std::ranges::transform(quarters, result.row(y), [](int32_t sum) {
      return static_cast<uint8_t>(std::min((sum + 2) >> 2, UINT8_MAX));
    });
  }
  return result;
}

}  // namespace

Picture Resize(const Picture& picture, Size size, Rect window, Filter filter) {
  const auto [width, height] = picture.size;
  const Taps across(filter, width, size.width, window.left, window.size.width);
  const Taps down(filter, height, size.height, window.top, window.size.height);
  if (filter == Filter::kPlainBilinear)
    return ResizeAsOpenCv(picture, across, down);
  if (ResamplesColumnsFirst(picture.size, size)) {
    return ResampleRows(ResampleColumns(picture, down, 0), across, 0,
                        down.size());
  }
  return ResampleColumns(
      ResampleRows(picture, across, down.input_begin(), down.input_end()), down,
      down.input_begin());
}

Picture ToGray(const Picture& rgb) {
  Picture gray = Picture::Black(rgb.size, 1);
  const uint8_t* pixel = rgb.pixels.data();
  for (uint8_t& luma : gray.pixels) {
    luma = static_cast<uint8_t>(
        (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + (1 << 15)) >>
        16);
    pixel += 3;
  }
  return gray;
}

}  // namespace inferry
