#include "engine/vision/resize.h"

#include <algorithm>
#include <span>
#include <utility>

#include "engine/vision/orientation.h"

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

// The order is chosen for the upright picture.
bool ResamplesDownFirst(const RowFormat& format, Size to, Filter filter) {
  const bool columns_first =
      filter != Filter::kPlainBilinear &&
      ResamplesColumnsFirst(UprightSize(format.size(), format.orientation), to);
  return columns_first != SwapsAxes(format.orientation);
}

enum class Axis : uint8_t { kAcross, kDown };

// Along an axis of the stored picture. They are worked out on the upright one,
// since rounding is not symmetric.
Taps TapsAlong(Axis axis, const RowFormat& format, Size size, Rect window,
               Filter filter) {
  const bool is_across = axis == Axis::kAcross;
  const int from = is_across ? format.size().width : format.size().height;
  const double length = static_cast<double>(is_across ? format.stored.width
                                                      : format.stored.height) /
                        format.divisor;
  const bool is_mirrored = is_across ? ReadsRightToLeft(format.orientation)
                                     : ReadsBottomUp(format.orientation);
  const Extent extent = {is_mirrored ? from - length : 0, length};
  const Taps taps = is_across != SwapsAxes(format.orientation)
                        ? Taps(filter, from, extent, size.width, window.left,
                               window.size.width)
                        : Taps(filter, from, extent, size.height, window.top,
                               window.size.height);
  return is_mirrored ? taps.Mirrored(from) : taps;
}

}  // namespace

Resampling Resampling::Of(const RowFormat& format, Size size, Rect window,
                          Filter filter) {
  return {.as_opencv = filter == Filter::kPlainBilinear,
          .down_first = ResamplesDownFirst(format, size, filter),
          .across = TapsAlong(Axis::kAcross, format, size, window, filter),
          .down = TapsAlong(Axis::kDown, format, size, window, filter)};
}

Resampling Resampling::Identity(Size size) {
  return Of({size}, size, {0, 0, size}, Filter::kNearest);
}

const Rounding& Resampling::first_rounding() const {
  return as_opencv ? kOpenCvAcross : kPillowRounding;
}

const Rounding& Resampling::second_rounding() const {
  return as_opencv ? kOpenCvDown : kPillowRounding;
}

void CopyPixels(const uint8_t* rgb, int64_t count, int channels, uint8_t* to) {
  if (channels == 3) {
    std::copy_n(rgb, 3 * count, to);
    return;
  }
  for (uint8_t& luma : std::span(to, count)) {
    luma = static_cast<uint8_t>(
        (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + (1 << 15)) >> 16);
    rgb += 3;
  }
}

Resizer::Resizer(Resampling resampling, int channels)
    : channels_(channels),
      as_opencv_(resampling.as_opencv),
      down_first_(resampling.down_first),
      across_(std::move(resampling.across)),
      down_(std::move(resampling.down)),
      length_((width() + kPlaneMultiple - 1) / kPlaneMultiple * kPlaneMultiple),
      line_bytes_(int64_t{across_.end(width() - 1) - across_.first(0)} *
                  channels),
      line_(line_bytes_ + int64_t{across_.most_weights()} * channels +
            sizeof(int32_t)),
      row_(length_ * channels) {
  LayOutTaps();
  if (down_first_) {
    wide_ring_.resize(down_.most_weights() * line_bytes_);
  } else {
    narrow_ring_.resize(down_.most_weights() * row_.size());
  }
}

void Resizer::LayOutTaps() {
  offsets_.resize(length_);
  weights_.resize(across_.most_weights() * length_);
  for (int x = 0; x < width(); ++x) {
    offsets_[x] = (across_.first(x) - across_.first(0)) * channels_;
    const std::span<const int32_t> weights = across_.weights(x);
    for (size_t k = 0; k < weights.size(); ++k) {
      weights_[k * length_ + x] = weights[k];
    }
  }
}

void Resizer::ReadColumns(const uint8_t* rgb, uint8_t* line) const {
  CopyPixels(rgb + int64_t{3} * across_.first(0), line_bytes_ / channels_,
             channels_, line);
}

void Resizer::ResampleLine(const Rounding& rounding, int32_t* planes) const {
  SumAcross(line_.data(),
            {channels_, across_.most_weights(), length_, offsets_.data(),
             weights_.data()},
            rounding, planes);
}

void Resizer::Add(const uint8_t* rgb) {
  const int y = added_++;
  if (computed_ == down_.size() || y < down_.first(computed_)) return;
  const int64_t slot = y % down_.most_weights();
  if (down_first_) {
    ReadColumns(rgb, &wide_ring_[slot * line_bytes_]);
    return;
  }
  ReadColumns(rgb, line_.data());
  ResampleLine(as_opencv_ ? kOpenCvAcross : kPillowRounding,
               &narrow_ring_[slot * row_.size()]);
}

// OpenCV's first pass gives more than a byte, which SumAcross cannot read. It
// has two taps each way, so plain loops do.
void Resizer::BlendDownFirst(std::span<const int32_t> down) {
  const uint8_t* upper = wide_rows_.front();
  const uint8_t* lower = wide_rows_.back();
  const int32_t lower_weight = down.size() > 1 ? down[1] : 0;
  for (int x = 0; x < width(); ++x) {
    const std::span<const int32_t> across = across_.weights(x);
    for (int c = 0; c < channels_; ++c) {
      int32_t sum = kOpenCvDown.half;
      int64_t at = offsets_[x] + c;
      for (const int32_t weight : across) {
        const int32_t blend = upper[at] * down[0] + lower[at] * lower_weight;
        sum += ((blend >> kOpenCvAcross.shift) * weight) >>
               kOpenCvDown.product_shift;
        at += channels_;
      }
      row_[c * length_ + x] =
          std::min(sum >> kOpenCvDown.shift, kOpenCvDown.max);
    }
  }
}

bool Resizer::ComputeRow() {
  if (computed_ == down_.size() || down_.end(computed_) > added_) return false;
  const int y = computed_++;
  const std::span<const int32_t> weights = down_.weights(y);
  wide_rows_.clear();
  narrow_rows_.clear();
  for (int tap = down_.first(y); tap < down_.end(y); ++tap) {
    const int64_t slot = tap % down_.most_weights();
    if (down_first_) {
      wide_rows_.push_back(&wide_ring_[slot * line_bytes_]);
    } else {
      narrow_rows_.push_back(&narrow_ring_[slot * row_.size()]);
    }
  }
  if (!down_first_) {
    SumDown(narrow_rows_.data(), weights,
            as_opencv_ ? kOpenCvDown : kPillowRounding, row_);
  } else if (as_opencv_) {
    BlendDownFirst(weights);
  } else {
    SumBytesDown(wide_rows_.data(), weights, kPillowRounding,
                 std::span(line_).first(line_bytes_));
    ResampleLine(kPillowRounding, row_.data());
  }
  return true;
}

}  // namespace inferry
