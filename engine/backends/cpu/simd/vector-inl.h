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
#include <numbers>
#include <type_traits>

#include "engine/backends/cpu/simd/simd.h"
#include "hwy/highway.h"

// A loop that is unrolled whole, so that arrays of vectors stay in registers.
#define INFERRY_EACH(index, count) \
  _Pragma("GCC unroll 8") for (int index = 0; index < (count); ++index)

// For a lambda on vectors that must stay in registers.
#define INFERRY_INLINE HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Wide>;

template <typename T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;

template <typename T>
inline constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());
inline constexpr int64_t kLanes = kLanesOf<float>;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The width of a product's panel, so that a tile's sums take three quarters of
// the registers.
inline constexpr int kPanelVectors =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;

HWY_INLINE Vector Splat(float value) { return hn::Set(Wide(), value); }

template <typename T>
HWY_INLINE VectorOf<T> Read(const T* from) {
  return hn::LoadU(hn::ScalableTag<T>(), from);
}

template <typename V, typename T>
HWY_INLINE void Write(V v, T* to) {
  hn::StoreU(v, hn::ScalableTag<T>(), to);
}

// For a vector with several uses, each of which GCC would have read it again.
HWY_INLINE Vector ReadOnce(const float* from) {
  Vector v = Read(from);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// sum += a * b, in the register of `sum`. Where registers are scarce, GCC would
// put the result in a factor's place, and then spend moves to put it back.
HWY_INLINE void AddProduct(Vector a, Vector b, Vector& sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("vfmadd231ps %1, %2, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// The first `count` lanes, or all if there are no more than that. The rest read
// as `fill`.
template <typename T>
HWY_INLINE VectorOf<T> ReadUpTo(int64_t count, const T* from,
                                std::type_identity_t<T> fill = 0) {
  if (HWY_LIKELY(count >= kLanesOf<T>)) return Read(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  T lanes[kLanesOf<T>];
  for (int i = 0; i < kLanesOf<T>; ++i) lanes[i] = i < count ? from[i] : fill;
  return Read(lanes);
#else
  const hn::ScalableTag<T> d;
  const auto mask = hn::FirstN(d, count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, d, from), hn::Set(d, fill));
#endif
}

#if HWY_TARGET == HWY_AVX2
// AMD's processors take far longer over a masked store than over these.
template <typename D, typename T>
HWY_INLINE void WriteInHalves(D /*d*/, int64_t count, hn::Vec<D> v, T* to) {
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    constexpr int64_t kHalf = hn::MaxLanes(hn::Half<D>());
    auto part = hn::LowerHalf(half, v);
    if ((count & kHalf) != 0) {
      hn::StoreU(part, half, to);
      to += kHalf;
      part = hn::UpperHalf(half, v);
    }
    WriteInHalves(half, count, part, to);
  }
}
#endif

template <typename V, typename T>
HWY_INLINE void WriteUpTo(int64_t count, V v, T* to) {
  if (HWY_LIKELY(count >= kLanesOf<T>)) {
    Write(v, to);
    return;
  }
  const hn::ScalableTag<T> d;
#if HWY_MEM_OPS_MIGHT_FAULT
  T lanes[kLanesOf<T>];
  Write(v, lanes);
  hn::SafeCopyN(count, d, lanes, to);
#elif HWY_TARGET == HWY_AVX2
  WriteInHalves(d, count, v, to);
#else
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#endif
}

// Highway's portable Div gives 0 for a divisor of 0, in newer releases.
template <typename V>
HWY_INLINE V Divide(V a, V b) {
  static_assert(hwy::IsFloat<hn::TFromV<V>>());
#if HWY_TARGET == HWY_EMU128
  for (size_t i = 0; i < hn::Lanes(hn::DFromV<V>()); ++i) a.raw[i] /= b.raw[i];
  return a;
#elif HWY_TARGET == HWY_SCALAR
  return V(a.raw / b.raw);
#else
  return hn::Div(a, b);
#endif
}

// Highway's Min and Max treat NaN differently on each instruction set. The x86
// instructions give their second operand if either is NaN, and a true mask is a
// NaN.
template <typename V>
HWY_INLINE V Larger(V a, V b) {
#if HWY_TARGET == HWY_AVX2
  return hn::Or(hn::Max(b, a), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(b)));
#else
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
#endif
}

template <typename V>
HWY_INLINE V Smaller(V a, V b) {
#if HWY_TARGET == HWY_AVX2
  return hn::Or(hn::Min(b, a), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(b)));
#else
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
#endif
}

// These three keep a NaN in `x`.
template <typename V>
HWY_INLINE V AtLeast(V x, V low) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}

template <typename V>
HWY_INLINE V AtMost(V x, V high) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

template <typename V>
HWY_INLINE V Clip(V x, V low, V high) {
  return AtMost(AtLeast(x, low), high);
}

HWY_INLINE Vector LeakyRelu(Vector x, Vector slope) {
  return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(slope, x), x);
}

HWY_INLINE Vector HardSigmoid(Vector x, Vector alpha, Vector beta) {
  return Clip(hn::MulAdd(alpha, x, beta), Splat(0), Splat(1));
}

// Calls each(f), unless `ramp` does nothing. f(x, column) is `ramp` on the
// vector that starts at that column.
template <typename Each>
HWY_INLINE void WithRamp(const Ramp& ramp, const Each& each) {
  if (ramp.kind == Ramp::kNone) return;
  const Vector alpha = Splat(ramp.alpha);
  const Vector beta = Splat(ramp.beta);
  if (ramp.kind == Ramp::kLeakyRelu) {
    const float* slopes = ramp.slopes;
    each([&](Vector x, int64_t column) INFERRY_INLINE {
      return LeakyRelu(x, slopes == nullptr ? alpha : Read(slopes + column));
    });
  } else if (ramp.kind == Ramp::kHardSwish) {
    each([&](Vector x, int64_t) INFERRY_INLINE {
      return hn::Mul(x, HardSigmoid(x, alpha, beta));
    });
  } else if (ramp.beta == kInfinity) {
    each([&](Vector x, int64_t) INFERRY_INLINE { return AtLeast(x, alpha); });
  } else {
    each([&](Vector x, int64_t)
             INFERRY_INLINE { return Clip(x, alpha, beta); });
  }
}

// For vectors that all start at `column`.
template <int kCount>
HWY_INLINE void ApplyRamp(const Ramp& ramp, int64_t column,
                          Vector (&x)[kCount]) {
  WithRamp(ramp, [&](const auto& f) INFERRY_INLINE {
    INFERRY_EACH(i, kCount) x[i] = f(x[i], column);
  });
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

// The same of several vectors. One vector's steps all wait on each other, so
// each step is taken for all.
template <int kCount, typename... Rest>
HWY_INLINE void Polynomials(const Vector (&x)[kCount], Vector (&y)[kCount],
                            double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    INFERRY_EACH(k, kCount) y[k] = Splat(first);
  } else {
    Polynomials(x, y, rest...);
    INFERRY_EACH(k, kCount) y[k] = hn::MulAdd(x[k], y[k], Splat(first));
  }
}

// 2^x, e^x or e^-x.
enum class Base : uint8_t { kTwo, kE, kInverseOfE };

// A power as near * scale, in as few instructions as may be: networks spend
// more time here than on any other function. The scale is from 2^-127, which
// comes out as 0, to 2^128, which comes out as infinity.
template <Base kBase, int kCount>
HWY_INLINE void Powers(const Vector (&x)[kCount], Vector (&near)[kCount],
                       Vector (&scale)[kCount]) {
  constexpr double kSign = kBase == Base::kInverseOfE ? -1 : 1;
  constexpr double kBits =
      kBase == Base::kTwo ? 1 : kSign * std::numbers::log2e;
  // Adding this leaves the scale's exponent field in the low bits.
  const Vector rounder = Splat(0x1.8p23F + 127);
  Vector rest[kCount];
  INFERRY_EACH(k, kCount) {
    scale[k] = kBase == Base::kTwo ? hn::Add(x[k], rounder)
                                   : hn::MulAdd(x[k], Splat(kBits), rounder);
  }
  INFERRY_EACH(k, kCount) {
    const Vector power = hn::Sub(scale[k], rounder);
    // ln 2 in two parts, the first exact in few bits.
    rest[k] =
        kBase == Base::kTwo
            ? hn::Sub(x[k], power)
            : hn::MulAdd(power, Splat(kSign * 2.12194440e-4),
                         hn::MulAdd(power, Splat(kSign * -0.693359375), x[k]));
  }
  // A minimax fit of 2^x on [-1/2, 1/2], within 1e-7.
  constexpr double kSquare = kBits * kBits;
  Polynomials(rest, near, 1, 0.693146978 * kBits, 0.24022242 * kSquare,
              0.0555073376 * kSquare * kBits, 0.00967151798 * kSquare * kSquare,
              0.00132647423 * kSquare * kSquare * kBits);
  INFERRY_EACH(k, kCount) {
    scale[k] = hn::BitCast(Wide(), hn::ShiftLeft<23>(hn::BitCast(
                                       hn::RebindToSigned<Wide>(), scale[k])));
  }
}

// Below this the exponential is nearly subnormal. Arithmetic on those is slow,
// and a masked softmax would be full of them.
inline constexpr float kLowestExponent = -86.9F;

// Takes any lower `x` as kLowestExponent.
HWY_INLINE Vector PositiveExponential(Vector x) {
  const hn::RebindToSigned<Wide> integers;
  const Vector clipped = Clip(x, Splat(kLowestExponent), Splat(88.9F));
  // Adding this leaves the exponent field of half the scale in the low bits.
  const Vector rounder = Splat(0x1.8p23F + 126);
  const Vector shifted = hn::MulAdd(clipped, Splat(1.44269504F), rounder);
  const Vector power = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first exact in few bits.
  Vector rest = hn::MulAdd(power, Splat(-0.693359375F), clipped);
  rest = hn::MulAdd(power, Splat(2.12194440e-4F), rest);
  // Twice a minimax fit within 1e-7, and half the scale, as 2^128 is no float.
  const Vector series = Polynomial(rest, 2, 1.99999942, 0.999982987,
                                   0.333352725, 0.0837959049, 0.0165806483);
  return hn::Mul(
      series,
      hn::BitCast(Wide(), hn::ShiftLeft<23>(hn::BitCast(integers, shifted))));
}

// Gives 0 below kLowestExponent.
HWY_INLINE Vector Exponential(Vector x) {
  return hn::IfThenZeroElse(hn::Lt(x, Splat(kLowestExponent)),
                            PositiveExponential(x));
}

}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // ENGINE_BACKENDS_CPU_SIMD_VECTOR_INL_H_
