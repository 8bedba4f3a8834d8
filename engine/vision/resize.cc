#include "engine/vision/resize.h"

#include <algorithm>
#include <span>

#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

constexpr Rounding kPillowRounding = {
    .half = 1 << (kPillowBits - 1), .shift = kPillowBits, .max = UINT8_MAX};
// OpenCV does not round between its passes, but drops low bits before each
// product so that it fits 32 bits.
constexpr Rounding kOpenCvAcross = {.shift = 4, .max = INT16_MAX};
constexpr Rounding kOpenCvDown = {
    .product_shift = 16, .half = 2, .shift = 2, .max = UINT8_MAX};

// Pillow rounds and clamps between its two passes, so their order shows in the
// pixels. This is its choice as of version 13.
bool ResamplesColumnsFirst(Size from, Size to) {
  return from.height - to.height > std::max(0, 2 * (from.width - to.width));
}

}  // namespace

Resizer::Resizer(const ScaledPicture& source, Size size, Rect window,
                 Filter filter)
    : picture_(source.picture),
      as_opencv_(filter == Filter::kPlainBilinear),
      columns_first_(!as_opencv_ && ResamplesColumnsFirst(picture_.size, size)),
      down_(filter, picture_.size.height, source.down, size.height, window.top,
            window.size.height),
      length_((window.size.width + kPlaneMultiple - 1) / kPlaneMultiple *
              kPlaneMultiple),
      row_(length_ * picture_.channels) {
  LayOutTaps(Taps(filter, picture_.size.width, source.across, size.width,
                  window.left, window.size.width));
  line_.resize(picture_.row_bytes() + int64_t{tap_count_} * picture_.channels +
               sizeof(int32_t));
  if (columns_first_) return;
  row_in_slot_.assign(down_.most_weights(), -1);
  ring_.resize(row_in_slot_.size() * row_.size());
}

void Resizer::LayOutTaps(const Taps& across) {
  tap_count_ = across.most_weights();
  offsets_.resize(length_);
  weights_.resize(tap_count_ * length_);
  for (int x = 0; x < across.size(); ++x) {
    offsets_[x] = across.first(x) * picture_.channels;
    const std::span<const int32_t> weights = across.weights(x);
    for (size_t k = 0; k < weights.size(); ++k) {
      weights_[k * length_ + x] = weights[k];
    }
  }
}

void Resizer::ResampleLine(const Rounding& rounding, int32_t* planes) const {
  SumAcross(line_.data(),
            {picture_.channels, tap_count_, length_, offsets_.data(),
             weights_.data()},
            rounding, planes);
}

const int32_t* Resizer::NarrowRow(int y) {
  const size_t slot = y % row_in_slot_.size();
  int32_t* planes = &ring_[slot * row_.size()];
  if (row_in_slot_[slot] != y) {
    row_in_slot_[slot] = y;
    std::copy_n(picture_.row(y), picture_.row_bytes(), line_.begin());
    ResampleLine(as_opencv_ ? kOpenCvAcross : kPillowRounding, planes);
  }
  return planes;
}

void Resizer::ComputeRow(int y) {
  const std::span<const int32_t> weights = down_.weights(y);
  if (columns_first_) {
    SumBytesDown(picture_.row(down_.first(y)), weights, kPillowRounding,
                 std::span(line_).first(picture_.row_bytes()));
    ResampleLine(kPillowRounding, row_.data());
    return;
  }
  tap_rows_.clear();
  for (int k = 0; k < std::ssize(weights); ++k) {
    tap_rows_.push_back(NarrowRow(down_.first(y) + k));
  }
  SumDown(tap_rows_.data(), weights, as_opencv_ ? kOpenCvDown : kPillowRounding,
          row_);
}

absl::Status ConvertToGray(Picture& picture) {
  const uint8_t* pixel = picture.pixels.data();
  const auto [width, height] = picture.size;
  picture.channels = 1;
  Pacer pacer;
  for (int y = 0; y < height; ++y) {
    for (uint8_t& luma : std::span(picture.row(y), width)) {
      luma = static_cast<uint8_t>(
          (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + (1 << 15)) >>
          16);
      pixel += 3;
    }
    RETURN_IF_ERROR(pacer.Spend(width));
  }
  picture.pixels.resize(picture.size.area());
  return absl::OkStatus();
}

}  // namespace inferry
