#include "engine/vision/pixel_loops.h"

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/vision/pixel_loops.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Ints = hn::CappedTag<int32_t, kPlaneMultiple>;
using OneInt = hn::CappedTag<int32_t, 1>;
using IntVector = hn::Vec<Ints>;

constexpr int64_t kLanes = hn::MaxLanes(Ints());

template <typename D>
HWY_INLINE hn::Vec<D> Rounded(D d, hn::Vec<D> sum, const Rounding& rounding) {
  sum = hn::ShiftRightSame(hn::Add(sum, hn::Set(d, rounding.half)),
                           rounding.shift);
  return hn::Min(hn::Max(sum, hn::Zero(d)), hn::Set(d, rounding.max));
}

HWY_INLINE IntVector AddLowByte(IntVector sum, IntVector pixel,
                                IntVector weight) {
  return hn::Add(sum, hn::Mul(hn::And(pixel, hn::Set(Ints(), 0xFF)), weight));
}

// One gather brings all the channels of a tap, for a vector of output pixels.
template <int64_t kChannels>
void SumChannelsAcross(const uint8_t* bytes, const RowTaps taps,
                       const Rounding rounding, int32_t* planes) {
  const Ints d;
  for (int64_t x = 0; x < taps.length; x += kLanes) {
    IntVector offsets = hn::LoadU(d, taps.offsets + x);
    IntVector first = hn::Zero(d);
    IntVector second = first;
    IntVector third = first;
    for (int64_t k = 0; k < taps.count; ++k) {
      const IntVector pixel =
          hn::GatherOffset(d, reinterpret_cast<const int32_t*>(bytes), offsets);
      const IntVector weight = hn::LoadU(d, taps.weights + k * taps.length + x);
      first = AddLowByte(first, pixel, weight);
      if constexpr (kChannels == 3) {
        second = AddLowByte(second, hn::ShiftRight<8>(pixel), weight);
        third = AddLowByte(third, hn::ShiftRight<16>(pixel), weight);
      }
      offsets = hn::Add(offsets, hn::Set(d, int32_t{kChannels}));
    }
    hn::StoreU(Rounded(d, first, rounding), d, planes + x);
    if constexpr (kChannels == 3) {
      hn::StoreU(Rounded(d, second, rounding), d, planes + taps.length + x);
      hn::StoreU(Rounded(d, third, rounding), d, planes + 2 * taps.length + x);
    }
  }
}

void SumAcrossLoop(const uint8_t* bytes, const RowTaps& taps,
                   const Rounding& rounding, int32_t* planes) {
  if (taps.channels == 3) {
    SumChannelsAcross<3>(bytes, taps, rounding, planes);
  } else {
    SumChannelsAcross<1>(bytes, taps, rounding, planes);
  }
}

void SumDownLoop(const int32_t* const* rows, std::span<const int32_t> weights,
                 const Rounding rounding, std::span<int32_t> out) {
  const Ints d;
  for (size_t i = 0; i < out.size(); i += kLanes) {
    IntVector sum = hn::Zero(d);
    for (size_t k = 0; k < weights.size(); ++k) {
      const IntVector product =
          hn::Mul(hn::LoadU(d, rows[k] + i), hn::Set(d, weights[k]));
      sum = hn::Add(sum, hn::ShiftRightSame(product, rounding.product_shift));
    }
    hn::StoreU(Rounded(d, sum, rounding), d, &out[i]);
  }
}

template <typename D>
HWY_INLINE void SumBytesAt(D d, const uint8_t* const* rows, size_t at,
                           std::span<const int32_t> weights,
                           const Rounding& rounding, uint8_t* out) {
  const hn::Rebind<uint8_t, D> bytes;
  auto sum = hn::Zero(d);
  for (size_t k = 0; k < weights.size(); ++k) {
    const auto value = hn::PromoteTo(d, hn::LoadU(bytes, rows[k] + at));
    sum = hn::Add(sum, hn::Mul(value, hn::Set(d, weights[k])));
  }
  hn::StoreU(hn::DemoteTo(bytes, Rounded(d, sum, rounding)), bytes, out);
}

void SumBytesDownLoop(const uint8_t* const* rows,
                      std::span<const int32_t> weights, const Rounding rounding,
                      std::span<uint8_t> out) {
  size_t i = 0;
  for (; i + kLanes <= out.size(); i += kLanes) {
    SumBytesAt(Ints(), rows, i, weights, rounding, &out[i]);
  }
  for (; i < out.size(); ++i) {
    SumBytesAt(OneInt(), rows, i, weights, rounding, &out[i]);
  }
}

template <typename D>
HWY_INLINE hn::Vec<D> NormalizedAt(D d, const PixelPlane& plane, int64_t x) {
  const auto values =
      hn::ConvertTo(d, hn::LoadU(hn::RebindToSigned<D>(), plane.values + x));
  return hn::Div(hn::Sub(values, hn::Set(d, plane.mean)),
                 hn::Set(d, plane.std));
}

template <typename D>
HWY_INLINE void NormalizeAt(D d, std::span<const PixelPlane> planes, int64_t x,
                            float* out) {
  if (planes.size() == 1) {
    hn::StoreU(NormalizedAt(d, planes[0], x), d, out + x);
  } else {
    hn::StoreInterleaved3(NormalizedAt(d, planes[0], x),
                          NormalizedAt(d, planes[1], x),
                          NormalizedAt(d, planes[2], x), d, out + 3 * x);
  }
}

void NormalizeLoop(std::span<const PixelPlane> planes, int64_t count,
                   float* out) {
  int64_t x = 0;
  for (; x + kLanes <= count; x += kLanes) {
    NormalizeAt(hn::Rebind<float, Ints>(), planes, x, out);
  }
  for (out += x * planes.size(); x < count; ++x) {
    for (const PixelPlane& plane : planes) {
      *out++ = (static_cast<float>(plane.values[x]) - plane.mean) / plane.std;
    }
  }
}

void KeepLargerLoop(const float* values, std::span<float> best) {
  const hn::Rebind<float, Ints> d;
  size_t i = 0;
  for (; i + kLanes <= best.size(); i += kLanes) {
    const auto value = hn::LoadU(d, values + i);
    const auto old = hn::LoadU(d, &best[i]);
    hn::StoreU(hn::IfThenElse(hn::Gt(value, old), value, old), d, &best[i]);
  }
  for (; i < best.size(); ++i) best[i] = std::max(best[i], values[i]);
}

}  // namespace
}  // namespace inferry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry {

HWY_EXPORT(SumAcrossLoop);
HWY_EXPORT(SumDownLoop);
HWY_EXPORT(SumBytesDownLoop);
HWY_EXPORT(NormalizeLoop);
HWY_EXPORT(KeepLargerLoop);

void SumAcross(const uint8_t* bytes, const RowTaps& taps,
               const Rounding& rounding, int32_t* planes) {
  HWY_DYNAMIC_DISPATCH(SumAcrossLoop)(bytes, taps, rounding, planes);
}

void SumDown(const int32_t* const* rows, std::span<const int32_t> weights,
             const Rounding& rounding, std::span<int32_t> out) {
  HWY_DYNAMIC_DISPATCH(SumDownLoop)(rows, weights, rounding, out);
}

void SumBytesDown(const uint8_t* const* rows, std::span<const int32_t> weights,
                  const Rounding& rounding, std::span<uint8_t> out) {
  HWY_DYNAMIC_DISPATCH(SumBytesDownLoop)(rows, weights, rounding, out);
}

void Normalize(std::span<const PixelPlane> planes, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(NormalizeLoop)(planes, count, out);
}

void KeepLarger(const float* values, std::span<float> best) {
  HWY_DYNAMIC_DISPATCH(KeepLargerLoop)(values, best);
}

}  // namespace inferry
#endif
