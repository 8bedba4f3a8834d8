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
  const int64_t pixel_step = axis.stride * channels;
  const int64_t tap_step = axis.dilation * channels;
  const int64_t start = axis.start(pixel) * channels + first_tap * tap_step;
  const std::span<const SourceRow> sources = row.sources;
  const float* input = row.x;
  float* y = row.y + pixel * channels;
  for (int64_t next = 0; next < channels; next += lanes) {
    // The last vector overlaps the one before, rather than run past the end.
    const int64_t channel = std::min(next, channels - lanes);
    hn::Vec<D> totals[kPixels];
#pragma GCC unroll 8
    for (auto& total : totals) total = rule.Start(d, channel);
    for (const SourceRow& source : sources) {
      int64_t at = source.offset + start + channel;
      int64_t weight_at = (source.first_tap + first_tap) * channels + channel;
      for (int64_t k = 0; k < taps;
           ++k, at += tap_step, weight_at += channels) {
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
      hn::StoreU(totals[i], d, y + i * channels + channel);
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

// The common windows, with their weights held in registers along the row.
template <int kRows, int kTaps>
void SlideFilter(const WindowRow& row, Filter filter, const Clamp& clamp) {
  const WindowAxis axis = row.axis;
  const int64_t channels = row.channels;
  const Vector low = Splat(clamp.applies ? clamp.low : -kInfinity);
  const Vector high = Splat(clamp.applies ? clamp.high : kInfinity);
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    const Vector bias = Read(filter.bias + channel);
    Vector weights[kRows][kTaps];
    const float* lines[kRows];
    INFERRY_EACH(r, kRows) {
      const SourceRow& source = row.sources[r];
      lines[r] = row.x + source.offset + channel;
      INFERRY_EACH(k, kTaps) {
        weights[r][k] =
            Read(filter.filters + (source.first_tap + k) * channels + channel);
      }
    }
    float* y = row.y + channel;
    int64_t start = -axis.before;
    for (int64_t pixel = 0; pixel < axis.output;
         ++pixel, start += axis.stride, y += channels) {
      const bool is_inside = start >= 0 && start + kTaps <= axis.input;
      Vector total = bias;
      if (HWY_LIKELY(is_inside)) {
        INFERRY_EACH(k, kTaps) INFERRY_EACH(r, kRows) {
          total = hn::MulAdd(Read(lines[r] + (start + k) * channels),
                             weights[r][k], total);
        }
      } else {
        INFERRY_EACH(k, kTaps) {
          if (start + k < 0 || start + k >= axis.input) continue;
          INFERRY_EACH(r, kRows) {
            total = hn::MulAdd(Read(lines[r] + (start + k) * channels),
                               weights[r][k], total);
          }
        }
      }
      Write(Clip(total, low, high), y);
    }
  }
}

// Returns whether it has applied `clamp`.
bool DepthwiseLoop(const WindowRow& row, const float* filters,
                   const float* bias, const Clamp& clamp) {
  using Loop = void (*)(const WindowRow&, Filter, const Clamp&);
  const int64_t rows = std::ssize(row.sources);
  Loop loop = nullptr;
  if (row.axis.size == 3 && rows == 2) loop = SlideFilter<2, 3>;
  if (row.axis.size == 3 && rows == 3) loop = SlideFilter<3, 3>;
  if (row.axis.size == 5 && rows == 5) loop = SlideFilter<5, 5>;
  if (loop == nullptr || row.axis.dilation != 1 || row.channels < kLanes) {
    Slide(Filter{filters, bias}, row);
    return false;
  }
  loop(row, {filters, bias}, clamp);
  return true;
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
    float* y = row.y + pixel * row.channels;
    for (int64_t i = 0; i < row.channels; i += kLanes) {
      const int64_t left = row.channels - i;
      WriteUpTo(left, hn::Div(ReadUpTo(left, y + i), count), y + i);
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

void Depthwise(const WindowRow& row, const float* filters, const float* bias,
               const Tail& tail, const float* residual) {
  const bool only_clamps = residual == nullptr && tail.FitsInRegisters(false);
  const bool clamped = HWY_DYNAMIC_DISPATCH(DepthwiseLoop)(
      row, filters, bias, only_clamps ? Clamp::Of(tail.activation) : Clamp{});
  if (only_clamps && clamped) return;
  const int64_t size = row.axis.output * row.channels;
  ApplyTail(tail, {1, size, row.y, residual, row.y, size});
}

void Pool(op::Pool::Kind kind, const WindowRow& row) {
  HWY_DYNAMIC_DISPATCH(PoolLoop)(kind, row);
}

}  // namespace inferry::cpu::simd
#endif
