// Vector helpers for the files of this folder. Highway includes it once for
// each instruction set, hence the unusual guard.

#if defined(ENGINE_BACKENDS_CPU_SIMD_VECTOR_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef ENGINE_BACKENDS_CPU_SIMD_VECTOR_INL_H_
#undef ENGINE_BACKENDS_CPU_SIMD_VECTOR_INL_H_
#else
#define ENGINE_BACKENDS_CPU_SIMD_VECTOR_INL_H_
#endif

#include <cstdint>
#include <limits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Wide>;

inline constexpr int64_t kLanes = hn::MaxLanes(Wide());
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector Splat(float value) { return hn::Set(Wide(), value); }
HWY_INLINE Vector Read(const float* from) { return hn::LoadU(Wide(), from); }
HWY_INLINE void Write(Vector v, float* to) { hn::StoreU(v, Wide(), to); }

// The first `count` lanes, or all if there are no more than that. The rest read
// as `fill`.
HWY_INLINE Vector ReadUpTo(int64_t count, const float* from, float fill = 0) {
  if (HWY_LIKELY(count >= kLanes)) return Read(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : fill;
  return Read(lanes);
#else
  const auto mask = hn::FirstN(Wide(), count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, Wide(), from), Splat(fill));
#endif
}

HWY_INLINE void WriteUpTo(int64_t count, Vector v, float* to) {
  if (HWY_LIKELY(count >= kLanes)) {
    Write(v, to);
    return;
  }
  float lanes[kLanes];
  Write(v, lanes);
  hn::SafeCopyN(count, Wide(), lanes, to);
}

// Highway's Min and Max treat NaN differently on each instruction set.
template <typename V>
HWY_INLINE V Larger(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

template <typename V>
HWY_INLINE V Smaller(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

// Keeps a NaN in `x`.
template <typename V>
HWY_INLINE V Clip(V x, V low, V high) {
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

// first + x * (second + x * (...)).
template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(x, Polynomial(x, rest...), Splat(first));
  }
}

// Gives 0 where the result would be nearly subnormal, since arithmetic on those
// is slow and a masked softmax is full of them.
HWY_INLINE Vector Exponential(Vector x) {
  const hn::RebindToSigned<Wide> integers;
  const Vector lowest = Splat(-86.9F);
  const Vector clipped = Clip(x, lowest, Splat(88.9F));
  // Adding this leaves the nearest whole number in the low bits.
  const Vector rounder = Splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(clipped, Splat(1.44269504F), rounder);
  const Vector power = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first exact in few bits.
  Vector rest = hn::MulAdd(power, Splat(-0.693359375F), clipped);
  rest = hn::MulAdd(power, Splat(2.12194440e-4F), rest);
  // Twice the series and half the scale, as 2^128 is no float.
  const Vector series =
      Polynomial(rest, 2, 2, 1, 2. / 6, 2. / 24, 2. / 120, 2. / 720, 2. / 5040);
  const Vector scale = hn::BitCast(
      Wide(), hn::ShiftLeft<23>(hn::Add(hn::BitCast(integers, shifted),
                                        hn::Set(integers, 126))));
  return hn::IfThenZeroElse(hn::Lt(x, lowest), hn::Mul(series, scale));
}

}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // ENGINE_BACKENDS_CPU_SIMD_VECTOR_INL_H_
