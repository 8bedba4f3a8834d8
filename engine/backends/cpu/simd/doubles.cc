#include "engine/backends/cpu/simd/doubles.h"

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/doubles.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

using DoubleTag = hn::ScalableTag<double>;
using Doubles = VectorOf<double>;
constexpr int64_t kDoubles = kLanesOf<double>;

template <int kRows, int kColumns>
void MultiplyTile(const DoubleProduct& p, int64_t row, int64_t column) {
  Doubles sums[kRows][kColumns];
  INFERRY_EACH(r, kRows) {
    INFERRY_EACH(c, kColumns) sums[r][c] = hn::Zero(DoubleTag());
  }
  const auto step = [&](int64_t k, int64_t count) INFERRY_INLINE {
    Doubles left[kRows];
    INFERRY_EACH(r, kRows) left[r] = ReadUpTo(count, p.left.row(row + r) + k);
    INFERRY_EACH(c, kColumns) {
      const Doubles right = ReadUpTo(count, p.right.row(column + c) + k);
      INFERRY_EACH(r, kRows) {
        sums[r][c] = hn::MulAdd(left[r], right, sums[r][c]);
      }
    }
  };
  int64_t k = 0;
  for (; k + kDoubles <= p.depth; k += kDoubles) step(k, kDoubles);
  if (k < p.depth) step(k, p.depth - k);
  INFERRY_EACH(r, kRows) {
    INFERRY_EACH(c, kColumns) {
      p.out.row(row + r)[column + c] =
          hn::GetLane(hn::SumOfLanes(DoubleTag(), sums[r][c]));
    }
  }
}

template <int kRows>
void MultiplyRows(const DoubleProduct& p, int64_t row) {
  constexpr int kColumns = 4;
  int64_t c = 0;
  for (; c + kColumns <= p.columns; c += kColumns)
    MultiplyTile<kRows, kColumns>(p, row, c);
  for (; c < p.columns; ++c) MultiplyTile<kRows, 1>(p, row, c);
}

void DoubleProductLoop(const DoubleProduct& p) {
  constexpr int kRows = kPanelVectors == 4 ? 4 : 3;
  int64_t row = 0;
  for (; row + kRows <= p.rows; row += kRows) MultiplyRows<kRows>(p, row);
  for (; row < p.rows; ++row) MultiplyRows<1>(p, row);
}

struct Complexes {
  // On Arm, GCC would compile a defaulted one without the target's features.
  HWY_INLINE Complexes() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Complexes(Doubles real, Doubles imaginary)
      : real(real), imaginary(imaginary) {}

  Doubles real;
  Doubles imaginary;
};

HWY_INLINE Complexes Sum(Complexes a, Complexes b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)};
}

HWY_INLINE Complexes Gap(Complexes a, Complexes b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
}

HWY_INLINE Complexes TimesI(Complexes a) {
  return {hn::Neg(a.imaginary), a.real};
}

// k * a + b
HWY_INLINE Complexes Scaled(double k, Complexes a, Complexes b) {
  const Doubles factor = hn::Set(DoubleTag(), k);
  return {hn::MulAdd(factor, a.real, b.real),
          hn::MulAdd(factor, a.imaginary, b.imaginary)};
}

HWY_INLINE Complexes Turned(Complexes a, const std::complex<double>& root) {
  const Doubles cosine = hn::Set(DoubleTag(), root.real());
  return Scaled(root.imag(), TimesI(a),
                {hn::Mul(cosine, a.real), hn::Mul(cosine, a.imaginary)});
}

// The transform of kRadix samples, whose roots lie `step` apart.
template <int kRadix>
HWY_INLINE void Butterfly(const Complexes (&x)[kRadix],
                          const std::complex<double>* roots, int64_t step,
                          Complexes (&y)[kRadix]) {
  if constexpr (kRadix == 2) {
    y[0] = Sum(x[0], x[1]);
    y[1] = Gap(x[0], x[1]);
  } else if constexpr (kRadix == 4) {
    const Complexes across = TimesI(Gap(x[1], x[3]));
    y[0] = Sum(Sum(x[0], x[2]), Sum(x[1], x[3]));
    y[1] = Gap(Gap(x[0], x[2]), across);
    y[2] = Gap(Sum(x[0], x[2]), Sum(x[1], x[3]));
    y[3] = Sum(Gap(x[0], x[2]), across);
  } else {
    // Samples k and kRadix - k have conjugate roots.
    y[0] = x[0];
    INFERRY_EACH(j, kRadix / 2) {
      y[0] = Sum(y[0], Sum(x[1 + j], x[kRadix - 1 - j]));
      Complexes even = x[0];
      Complexes odd = {hn::Zero(DoubleTag()), hn::Zero(DoubleTag())};
      INFERRY_EACH(k, kRadix / 2) {
        const auto& root = roots[(1 + j) * (1 + k) % kRadix * step];
        even = Scaled(root.real(), Sum(x[1 + k], x[kRadix - 1 - k]), even);
        odd = Scaled(root.imag(), Gap(x[1 + k], x[kRadix - 1 - k]), odd);
      }
      y[1 + j] = Sum(even, TimesI(odd));
      y[kRadix - 1 - j] = Gap(even, TimesI(odd));
    }
  }
}

template <int kRadix>
void PassOfRadix(const FourierPass& pass) {
  const auto [radix, length, stride, roots, from, to] = pass;
  const int64_t apart = length / kRadix;
  for (int64_t first = 0; first < apart; first += stride) {
    for (int64_t i = 0; i < stride; ++i) {
      for (int64_t lane = 0; lane < Samples::kSignals; lane += kDoubles) {
        Complexes x[kRadix];
        Complexes y[kRadix];
        INFERRY_EACH(k, kRadix) {
          const Samples& in = from[first + i + k * apart];
          x[k] = {Read(&in.real[lane]), Read(&in.imaginary[lane])};
        }
        Butterfly(x, roots, apart, y);
        INFERRY_EACH(k, kRadix) {
          if (k > 0 && first > 0) y[k] = Turned(y[k], roots[k * first]);
          Samples& out = to[kRadix * first + i + k * stride];
          Write(y[k].real, &out.real[lane]);
          Write(y[k].imaginary, &out.imaginary[lane]);
        }
      }
    }
  }
}

void FourierLoop(const FourierPass& pass) {
  if (pass.radix == 2) return PassOfRadix<2>(pass);
  if (pass.radix == 3) return PassOfRadix<3>(pass);
  if (pass.radix == 4) return PassOfRadix<4>(pass);
  return pass.radix == 5 ? PassOfRadix<5>(pass) : PassOfRadix<7>(pass);
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(DoubleProductLoop);
HWY_EXPORT(FourierLoop);

void Multiply(const DoubleProduct& product) {
  HWY_DYNAMIC_DISPATCH(DoubleProductLoop)(product);
}

void Transform(const FourierPass& pass) {
  HWY_DYNAMIC_DISPATCH(FourierLoop)(pass);
}

}  // namespace inferry::cpu::simd
#endif
