#include <algorithm>
#include <cmath>

#include "engine/backends/cpu/simd/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/windows.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the latency of a multiply-add.
constexpr int kPixelsAtOnce = 6;

// What a window makes of its taps. `Add` takes the result of `Weight`.
struct Filter {
  template <typename D>
  HWY_INLINE hn::Vec<D> Start(D d, int64_t channel) const {
    return hn::LoadU(d, bias + channel);
  }
  template <typename D>
  HWY_INLINE hn::Vec<D> Weight(D d, int64_t index) const {
    return hn::LoadU(d, filters + index);
  }
  template <typename V>
  static HWY_INLINE V Add(V total, V x, V weight) {
    return hn::MulAdd(x, weight, total);
  }

  const float* filters;
  int64_t stride;  // From one tap to the next.
  const float* bias;
};

template <bool kLargest>
struct Pooling {
  template <typename D>
  static HWY_INLINE hn::Vec<D> Start(D d, int64_t /*channel*/) {
    return hn::Set(d, kLargest ? -kInfinity : 0);
  }
  template <typename D>
  static HWY_INLINE hn::Vec<D> Weight(D d, int64_t /*index*/) {
    return hn::Zero(d);
  }
  template <typename V>
  static HWY_INLINE V Add(V total, V x, V /*weight*/) {
    return kLargest ? Larger(total, x) : hn::Add(total, x);
  }

  int64_t stride = 0;
};

// Every channel of kPixels outputs from `pixel`, which all have the same taps
// inside the row. There are at least as many channels as lanes.
template <int kPixels, typename D, typename Rule>
HWY_INLINE void SlidePixels(D d, Rule rule, const WindowRow& row,
                            int64_t pixel) {
  const WindowAxis& axis = row.axis;
  const int64_t channels = row.channels;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t first_tap = axis.TapsBefore(pixel, 0);
  const int64_t taps = axis.TapsBefore(pixel, axis.input) - first_tap;
  const int64_t pixel_step = axis.stride * row.x_pitch;
  const int64_t tap_step = axis.dilation * row.x_pitch;
  const int64_t start = axis.start(pixel) * row.x_pitch + first_tap * tap_step;
  const std::span<const SourceRow> sources = row.sources;
  const float* input = row.x;
  float* y = row.y + pixel * row.y_pitch;
  const int64_t y_pitch = row.y_pitch;
  for (int64_t next = 0; next < channels; next += lanes) {
    // The last vector overlaps the one before, rather than run past the end.
    const int64_t channel = std::min(next, channels - lanes);
    hn::Vec<D> totals[kPixels];
#pragma GCC unroll 8
    for (auto& total : totals) total = rule.Start(d, channel);
    for (const SourceRow& source : sources) {
      int64_t at = source.offset + start + channel;
      int64_t weight_at =
          (source.first_tap + first_tap) * rule.stride + channel;
      for (int64_t k = 0; k < taps;
           ++k, at += tap_step, weight_at += rule.stride) {
        const auto weight = rule.Weight(d, weight_at);
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) {
          totals[i] = Rule::Add(
              totals[i], hn::LoadU(d, input + at + i * pixel_step), weight);
        }
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i)
      hn::StoreU(totals[i], d, y + i * y_pitch + channel);
  }
}

template <typename D, typename Rule>
void SlideRow(D d, Rule rule, const WindowRow& row) {
  const WindowAxis& axis = row.axis;
  // The outputs whose window lies wholly inside the row.
  const int64_t begin = CeilDiv(axis.before, axis.stride);
  const int64_t slack = axis.input + axis.before - axis.extent();
  const int64_t end =
      slack < 0 ? 0 : std::min(slack / axis.stride + 1, axis.output);
  for (int64_t pixel = 0; pixel < axis.output;) {
    const int64_t inside = pixel < begin ? 0 : end - pixel;
    if (inside >= kPixelsAtOnce) {
      SlidePixels<kPixelsAtOnce>(d, rule, row, pixel);
      pixel += kPixelsAtOnce;
    } else if (inside >= 2) {
      SlidePixels<2>(d, rule, row, pixel);
      pixel += 2;
    } else {
      SlidePixels<1>(d, rule, row, pixel++);
    }
  }
}

template <typename Rule>
void Slide(Rule rule, const WindowRow& row) {
  const hn::CappedTag<float, 4> narrow;
  if (row.channels >= kLanes) {
    SlideRow(Wide(), rule, row);
  } else if (row.channels >= 4) {
    SlideRow(narrow, rule, row);
  } else {
    SlideRow(Single(), rule, row);
  }
}

// One vector of channels of a common window, as it moves along a row with its
// weights in registers. Each pixel is read once, and added to every output that
// is under way.
template <int kRows, int kTaps, int kStride>
class MovingFilter {
 public:
  static constexpr int kUnderWay = CeilDiv(kTaps, kStride);

  HWY_INLINE MovingFilter(const WindowRow& row, Filter filter, int64_t channel)
      : bias_(Read(filter.bias + channel)),
        pitch_(row.x_pitch),
        at_(-row.axis.before * pitch_),
        end_(row.axis.input * pitch_) {
    INFERRY_EACH(r, kRows) {
      const SourceRow& source = row.sources[r];
      lines_[r] = row.x + source.offset + channel;
      INFERRY_EACH(k, kTaps) {
        weights_[r][k] = Read(filter.filters +
                              (source.first_tap + k) * filter.stride + channel);
      }
    }
    INFERRY_EACH(j, kUnderWay) totals_[j] = bias_;
  }

  // Takes kStride more pixels, and returns the output that they complete.
  template <bool kMayBePadding>
  HWY_INLINE Vector Advance() {
    INFERRY_EACH(phase, kStride) {
      if (!kMayBePadding || (at_ >= 0 && at_ < end_)) {
        INFERRY_EACH(r, kRows) {
          const Vector x = ReadOnce(lines_[r] + at_);
          INFERRY_EACH(j, kUnderWay) {
            const int tap = j * kStride + phase;
            if (tap < kTaps) {
              totals_[j] = hn::MulAdd(x, weights_[r][tap], totals_[j]);
            }
          }
        }
      }
      at_ += pitch_;
    }
    const Vector oldest = totals_[kUnderWay - 1];
    INFERRY_EACH(j, kUnderWay - 1) {
      totals_[kUnderWay - 1 - j] = totals_[kUnderWay - 2 - j];
    }
    totals_[0] = bias_;
    return oldest;
  }

 private:
  Vector bias_;
  Vector weights_[kRows][kTaps];
  Vector totals_[kUnderWay];  // The newest first.
  const float* lines_[kRows];
  int64_t pitch_;
  int64_t at_;
  int64_t end_;
};

// The padding before the row is less than a window.
template <int kRows, int kTaps, int kStride, bool kClamps>
void SlideFilter(const WindowRow& row, Filter filter, const Ramp& ramp) {
  using Moving = MovingFilter<kRows, kTaps, kStride>;
  const WindowAxis axis = row.axis;
  const int64_t y_pitch = row.y_pitch;
  const Vector low = Splat(ramp.alpha);
  const Vector high = Splat(ramp.beta);
  // The outputs whose last step lies inside the row.
  const int64_t inside =
      std::min((axis.before + axis.input) / kStride + 1 - Moving::kUnderWay,
               axis.output);
  for (int64_t next = 0; next < row.channels; next += kLanes) {
    const int64_t channel = std::min(next, row.channels - kLanes);
    Moving moving(row, filter, channel);
    float* y = row.y + channel;
    const auto put = [&](Vector total) HWY_ATTR {
      Write(kClamps ? Clip(total, low, high) : total, y);
      y += y_pitch;
    };
    for (int j = 1; j < Moving::kUnderWay; ++j) moving.template Advance<true>();
    int64_t pixel = 0;
    for (; pixel + Moving::kUnderWay <= inside; pixel += Moving::kUnderWay) {
      INFERRY_EACH(j, Moving::kUnderWay) put(moving.template Advance<false>());
    }
    for (; pixel < axis.output; ++pixel) put(moving.template Advance<true>());
  }
}

constexpr int kBlockPixels = 8;

// Every channel of kBlockPixels outputs, which lie `dilation` apart. A
// row of weights is in registers while its pixels pass, and each is read once.
// The sums go in the order of SlidePixels.
template <int kTaps, int kStride, bool kMayBeOutside>
HWY_INLINE void FilterPixels(const WindowRow& row, Filter filter,
                             const Ramp& ramp, int64_t pixel) {
  const WindowAxis& axis = row.axis;
  const int64_t channels = row.channels;
  const int64_t x_step = axis.dilation * row.x_pitch;
  const int64_t y_step = axis.dilation * row.y_pitch;
  const int64_t start = axis.start(pixel) * row.x_pitch;
  const auto end = static_cast<uint64_t>(axis.input * row.x_pitch);
  const int64_t y_end = (axis.output - pixel) * row.y_pitch;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    Vector totals[kBlockPixels];
#pragma GCC unroll 8
    for (Vector& total : totals) total = Read(filter.bias + channel);
    for (const SourceRow& source : row.sources) {
      const float* taps =
          filter.filters + source.first_tap * filter.stride + channel;
      Vector weights[kTaps];
      INFERRY_EACH(k, kTaps) weights[k] = ReadOnce(taps + k * filter.stride);
      const float* line = row.x + source.offset + channel;
      int64_t at = start;
#pragma GCC unroll 32
      for (int j = 0; j < (kBlockPixels - 1) * kStride + kTaps;
           ++j, at += x_step) {
        // Else the compiler would keep every offset, on the stack.
        asm("" : "+r"(at));
        if (kMayBeOutside && static_cast<uint64_t>(at) >= end) continue;
        const Vector x = ReadOnce(line + at);
        INFERRY_EACH(i, kBlockPixels) {
          const int tap = j - i * kStride;
          if (tap >= 0 && tap < kTaps) AddProduct(x, weights[tap], totals[i]);
        }
      }
    }
    ApplyRamp(ramp, channel, totals);
    float* y = row.y + pixel * row.y_pitch + channel;
    INFERRY_EACH(i, kBlockPixels) {
      if (!kMayBeOutside || i * y_step < y_end)
        Write(totals[i], y + i * y_step);
    }
  }
}

// With a dilation, the stride is 1.
template <int kTaps, int kStride>
void FilterInBlocks(const WindowRow& row, Filter filter, const Ramp& ramp) {
  const WindowAxis& axis = row.axis;
  const int64_t span = kBlockPixels * axis.dilation;
  for (int64_t first = 0; first < axis.output; first += span) {
    const int64_t end = std::min(first + axis.dilation, axis.output);
    for (int64_t pixel = first; pixel < end; ++pixel) {
      const int64_t last = pixel + span - axis.dilation;
      if (axis.start(pixel) >= 0 && last < axis.output &&
          axis.start(last) + axis.extent() <= axis.input) {
        FilterPixels<kTaps, kStride, false>(row, filter, ramp, pixel);
      } else {
        FilterPixels<kTaps, kStride, true>(row, filter, ramp, pixel);
      }
    }
  }
}

// One channel under a long window, in vectors along the taps.
void FilterSignal(const WindowRow& row, Filter filter) {
  const WindowAxis& axis = row.axis;
  for (int64_t pixel = 0; pixel < axis.output; ++pixel) {
    const int64_t first = axis.TapsBefore(pixel, 0);
    const int64_t count = axis.TapsBefore(pixel, axis.input) - first;
    Vector totals[] = {Splat(0), Splat(0)};
    for (const SourceRow& source : row.sources) {
      if (count == 0) break;
      const float* x = row.x + source.offset + (axis.start(pixel) + first);
      const float* taps = filter.filters + source.first_tap + first;
      int64_t k = 0;
      for (; k + 2 * kLanes <= count; k += 2 * kLanes) {
        INFERRY_EACH(v, 2) {
          totals[v] = hn::MulAdd(Read(x + k + v * kLanes),
                                 Read(taps + k + v * kLanes), totals[v]);
        }
      }
      for (; k < count; k += kLanes) {
        totals[0] = hn::MulAdd(ReadUpTo(count - k, x + k),
                               ReadUpTo(count - k, taps + k), totals[0]);
      }
    }
    const Vector total = hn::SumOfLanes(Wide(), hn::Add(totals[0], totals[1]));
    row.y[pixel * row.y_pitch] = *filter.bias + hn::GetLane(total);
  }
}

using FilterLoop = void (*)(const WindowRow&, Filter, const Ramp&);

// These two give null if they have no loop for the row's window.

template <int kStride, bool kClamps>
FilterLoop MovingLoopFor(const WindowRow& row) {
  if (row.axis.size != 3 || row.axis.dilation != 1 || row.axis.before >= 3)
    return nullptr;
  if (row.sources.size() == 2) return SlideFilter<2, 3, kStride, kClamps>;
  if (row.sources.size() == 3) return SlideFilter<3, 3, kStride, kClamps>;
  return nullptr;
}

template <int kStride>
FilterLoop BlockLoopFor(const WindowAxis& axis) {
  // Most of a block would be outside the row.
  if (axis.output < 4 * axis.dilation || (axis.dilation > 1 && kStride > 1))
    return nullptr;
  if (axis.size == 3) return FilterInBlocks<3, kStride>;
  if (axis.size == 5) return FilterInBlocks<5, kStride>;
  if (axis.size == 7) return FilterInBlocks<7, kStride>;
  return nullptr;
}

// This and the next return whether they have applied `ramp`.
template <int kStride>
bool FilterAtStride(const WindowRow& row, Filter filter, const Ramp& ramp) {
  const bool clamps = ramp.kind == Ramp::kClamp;
  if (const FilterLoop moving = clamps ? MovingLoopFor<kStride, true>(row)
                                       : MovingLoopFor<kStride, false>(row)) {
    moving(row, filter, ramp);
    return clamps || ramp.kind == Ramp::kNone;
  }
  if (const FilterLoop in_blocks = BlockLoopFor<kStride>(row.axis)) {
    in_blocks(row, filter, ramp);
    return true;
  }
  Slide(filter, row);
  return false;
}

bool DepthwiseLoop(const WindowRow& row, ConstMatrix filters, const float* bias,
                   const Ramp& ramp) {
  const Filter filter = {filters.data, filters.stride, bias};
  if (row.channels >= kLanes && row.axis.stride <= 2) {
    return row.axis.stride == 1 ? FilterAtStride<1>(row, filter, ramp)
                                : FilterAtStride<2>(row, filter, ramp);
  }
  if (row.channels == 1 && row.axis.dilation == 1 && row.x_pitch == 1 &&
      row.axis.size >= 2 * kLanes) {
    FilterSignal(row, filter);
  } else {
    Slide(filter, row);
  }
  return false;
}

void PoolLoop(op::Pool::Kind kind, const WindowRow& row) {
  if (kind == op::Pool::kMax) {
    Slide(Pooling<true>(), row);
    return;
  }
  Slide(Pooling<false>(), row);
  const WindowAxis& axis = row.axis;
  for (int64_t pixel = 0; pixel < axis.output; ++pixel) {
    const Vector count = Splat(
        kind == op::Pool::kAverageWithPadding
            ? row.padded_sources *
                  axis.TapsBefore(pixel, axis.input + axis.after)
            : std::ssize(row.sources) * (axis.TapsBefore(pixel, axis.input) -
                                         axis.TapsBefore(pixel, 0)));
    float* y = row.y + pixel * row.y_pitch;
    for (int64_t i = 0; i < row.channels; i += kLanes) {
      const int64_t left = row.channels - i;
      WriteUpTo(left, Divide(ReadUpTo(left, y + i), count), y + i);
    }
  }
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(DepthwiseLoop);
HWY_EXPORT(PoolLoop);

void Depthwise(const WindowRow& row, int64_t first_channel, ConstMatrix filters,
               const float* bias, const Tail& tail, ConstMatrix residual) {
  const bool only_ramps = residual.data == nullptr && !tail.final_activation &&
                          tail.FitsInRegisters();
  const bool applied = HWY_DYNAMIC_DISPATCH(DepthwiseLoop)(
      row, filters.from(0, first_channel), bias + first_channel,
      only_ramps ? tail.First(first_channel) : Ramp{});
  if (only_ramps && applied) return;
  const Matrix y = {row.y, row.y_pitch};
  ApplyTail(tail,
            {row.axis.output, row.channels, y, residual, y, first_channel});
}

void Pool(op::Pool::Kind kind, const WindowRow& row) {
  HWY_DYNAMIC_DISPATCH(PoolLoop)(kind, row);
}

}  // namespace inferry::cpu::simd
#endif
