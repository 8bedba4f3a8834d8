#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/backends/cpu/simd/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/elementwise.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

// 1 + exp(-x), in as few instructions as may be: networks spend more time here
// than on any other function. One vector's steps all wait on each other, so
// each step is taken for several.
template <int kCount>
HWY_INLINE void SigmoidDivisors(const Vector (&x)[kCount],
                                Vector (&divisors)[kCount]) {
  const Vector rounder = Splat(0x1.8p23F + 127);
  Vector rest[kCount];
  Vector shifted[kCount];
  INFERRY_EACH(k, kCount) rest[k] = Clip(x[k], Splat(-89), Splat(87));
  INFERRY_EACH(k, kCount) {
    shifted[k] = hn::MulAdd(rest[k], Splat(-1.44269504F), rounder);
  }
  INFERRY_EACH(k, kCount) {
    const Vector power = hn::Sub(shifted[k], rounder);
    rest[k] = hn::MulAdd(power, Splat(-2.12194440e-4F),
                         hn::MulAdd(power, Splat(0.693359375F), rest[k]));
  }
  // The fit of PositiveExponential, at -rest.
  constexpr float kSeries[] = {0.0418979525F, -0.166676363F, 0.499991494F,
                               -0.99999971F, 1};
  INFERRY_EACH(k, kCount) divisors[k] = Splat(-0.00829032415F);
#pragma GCC unroll 8
  for (const float term : kSeries) {
    INFERRY_EACH(k, kCount) {
      divisors[k] = hn::MulAdd(divisors[k], rest[k], Splat(term));
    }
  }
  INFERRY_EACH(k, kCount) {
    // A scale of 2^128 comes out as infinity.
    const auto scale =
        hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Wide>(), shifted[k]));
    divisors[k] = hn::MulAdd(divisors[k], hn::BitCast(Wide(), scale), Splat(1));
  }
}

// The sigmoid in place, or `x` times it.
template <bool kTimesX>
struct Sigmoids {
  template <int kCount>
  HWY_INLINE void operator()(Vector (&x)[kCount]) const {
    Vector divisors[kCount];
    SigmoidDivisors(x, divisors);
    INFERRY_EACH(k, kCount)
    x[k] = hn::Div(kTimesX ? x[k] : Splat(1), divisors[k]);
  }
};

HWY_INLINE Vector Sigmoid(Vector x) {
  Vector one[] = {x};
  Sigmoids<false>()(one);
  return one[0];
}

// Near zero the closed forms below cancel, so a series takes over.
HWY_INLINE Vector NearZero(Vector x, float reach, Vector near, Vector far) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(reach)), near, far);
}

HWY_INLINE Vector Tanh(Vector x) {
  const Vector series =
      Polynomial(hn::Mul(x, x), 1, -1. / 3, 2. / 15, -17. / 315, 62. / 2835);
  return NearZero(x, 0.3F, hn::Mul(x, series),
                  hn::MulAdd(Splat(2), Sigmoid(hn::Add(x, x)), Splat(-1)));
}

// erfc(|x|), within 1.5e-7: Abramowitz and Stegun, formula 7.1.26.
HWY_INLINE Vector ErfcOfAbs(Vector x) {
  const Vector t = hn::Div(Splat(1), Polynomial(hn::Abs(x), 1, 0.3275911));
  const Vector factor = Polynomial(t, 0.254829592, -0.284496736, 1.421413741,
                                   -1.453152027, 1.061405429);
  return hn::Mul(hn::Mul(t, factor), Exponential(hn::Neg(hn::Mul(x, x))));
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector series = Polynomial(hn::Mul(x, x), 1, -1. / 3, 1. / 10, -1. / 42,
                                   1. / 216, -1. / 1320);
  return NearZero(x, 0.5F, hn::Mul(hn::Mul(x, Splat(1.12837917F)), series),
                  hn::CopySign(hn::Sub(Splat(1), ErfcOfAbs(x)), x));
}

// max(x, 0) - |x| * P(-|x|). The logarithm of the normal distribution P is a
// minimax fit that keeps the result within 2e-7.
HWY_INLINE Vector Gelu(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near = hn::Min(size, Splat(6));
  const Vector tail = PowerOfTwo(
      Polynomial(near, -0.999999352, -1.1511367, -0.458969844, -0.0531510888,
                 0.00791633103, -0.000720493017, 2.76638584e-05));
  // Unlike a maximum, this gives NaN for minus infinity, as the definition
  // does.
  const Vector positive =
      hn::MulAdd(Splat(0.5F), x, hn::Mul(Splat(0.5F), size));
  return hn::NegMulAdd(near, tail, positive);
}

HWY_INLINE Vector GeluTanh(Vector x) {
  constexpr double kScale = 1.5957691216;  // 2 * sqrt(2 / pi)
  return hn::Mul(x, Sigmoid(hn::Mul(x, Polynomial(hn::Mul(x, x), kScale,
                                                  kScale * 0.044715))));
}

// By log(1 + e) = 2 * atanh(e / (2 + e)).
HWY_INLINE Vector Softplus(Vector x) {
  const Vector e = Exponential(hn::Neg(hn::Abs(x)));
  const Vector s = hn::Div(e, hn::Add(Splat(2), e));
  const Vector series = Polynomial(hn::Mul(s, s), 2, 2. / 3, 2. / 5, 2. / 7,
                                   2. / 9, 2. / 11, 2. / 13);
  return hn::MulAdd(s, series, Larger(x, Splat(0)));
}

HWY_INLINE Vector ExpMinusOne(Vector x) {
  const Vector series =
      Polynomial(x, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720);
  return NearZero(x, 0.25F, hn::Mul(x, series),
                  hn::Sub(Exponential(x), Splat(1)));
}

// `count` floats, whose vectors lie so many floats apart.
struct Strip {
  const float* x;
  float* y;
  int64_t count;
  int64_t x_step = kLanes;
  int64_t y_step = kLanes;
};

// `f` changes an array of vectors in place.
template <int kAtOnce, typename Function>
HWY_INLINE void Map(Strip strip, Function f) {
  auto [x, y, count, x_step, y_step] = strip;
  for (; count >= kAtOnce * kLanes; count -= kAtOnce * kLanes) {
    Vector v[kAtOnce];
    INFERRY_EACH(k, kAtOnce) v[k] = ReadOnce(x + k * x_step);
    f(v);
    INFERRY_EACH(k, kAtOnce) Write(v[k], y + k * y_step);
    x += kAtOnce * x_step;
    y += kAtOnce * y_step;
  }
  for (; count > 0; count -= kLanes, x += x_step, y += y_step) {
    Vector v[] = {ReadUpTo(count, x)};
    f(v);
    WriteUpTo(count, v[0], y);
  }
}

void MapRare(Strip strip, UnaryKind kind) {
  if (strip.x_step == kLanes && strip.y_step == kLanes) {
    return RareUnary(kind, strip.x, strip.y, strip.count);
  }
  for (; strip.count > 0; strip.count -= kLanes) {
    RareUnary(kind, strip.x, strip.y, std::min(strip.count, kLanes));
    strip.x += strip.x_step;
    strip.y += strip.y_step;
  }
}

// Inlined whole, so that constants stay in registers across the loop.
#define INFERRY_MAP(expression)                       \
  Map<1>(strip, [&](Vector(&all)[1]) INFERRY_INLINE { \
    const Vector v = all[0];                          \
    all[0] = expression;                              \
  });                                                 \
  break

void MapStrip(const op::Unary& op, const Strip& strip) {
  const Vector alpha = Splat(op.alpha);
  const Vector beta = Splat(op.beta);
  const Vector zero = Splat(0);
  const Vector one = Splat(1);
  switch (op.kind) {
    case UnaryKind::kAbs:
      INFERRY_MAP(hn::Abs(v));
    case UnaryKind::kNeg:
      INFERRY_MAP(hn::Neg(v));
    case UnaryKind::kSign:
      INFERRY_MAP(
          hn::IfThenElse(hn::Gt(hn::Abs(v), zero), hn::CopySign(one, v), v));
    case UnaryKind::kClamp:
      INFERRY_MAP(Clip(v, alpha, beta));
    case UnaryKind::kExp:
      INFERRY_MAP(Exponential(v));
    case UnaryKind::kSqrt:
      INFERRY_MAP(hn::Sqrt(v));
    case UnaryKind::kErf:
      INFERRY_MAP(Erf(v));
    case UnaryKind::kTanh:
      INFERRY_MAP(Tanh(v));
    case UnaryKind::kSigmoid:
      return Map<4>(strip, Sigmoids<false>());
    case UnaryKind::kSoftplus:
      INFERRY_MAP(Softplus(v));
    case UnaryKind::kLeakyRelu:
      INFERRY_MAP(LeakyRelu(v, alpha));
    case UnaryKind::kElu:
      INFERRY_MAP(
          hn::IfThenElse(hn::Lt(v, zero), hn::Mul(alpha, ExpMinusOne(v)), v));
    case UnaryKind::kHardSigmoid:
      INFERRY_MAP(HardSigmoid(v, alpha, beta));
    case UnaryKind::kHardSwish:
      INFERRY_MAP(hn::Mul(v, HardSigmoid(v, alpha, beta)));
    case UnaryKind::kSilu:
      return Map<4>(strip, Sigmoids<true>());
    case UnaryKind::kGelu:
      INFERRY_MAP(Gelu(v));
    case UnaryKind::kGeluTanh:
      INFERRY_MAP(GeluTanh(v));
    case UnaryKind::kFloor:
    case UnaryKind::kCeil:
    case UnaryKind::kRound:
    case UnaryKind::kLog:
    case UnaryKind::kSin:
    case UnaryKind::kCos:
    case UnaryKind::kTan:
    case UnaryKind::kAsin:
    case UnaryKind::kAcos:
    case UnaryKind::kAtan:
      return MapRare(strip, op.kind);
  }
}

#undef INFERRY_MAP

void UnaryLoop(const op::Unary& op, const float* x, float* y, int64_t count) {
  MapStrip(op, {x, y, count});
}

// An activation as a clamp, which the tail's one pass can apply. Any other kind
// gives open bounds, and takes a pass of its own.
struct Bounds {
  explicit Bounds(const std::optional<op::Unary>& op)
      : clamps(op && op->kind == UnaryKind::kClamp),
        low(clamps ? op->alpha : -kInfinity),
        high(clamps ? op->beta : kInfinity) {}

  bool clamps;
  float low;
  float high;
};

template <bool kResidual>
void ClampAddClamp(const Bounds& first, const Bounds& last, TailBlock block) {
  const Vector first_low = Splat(first.low);
  const Vector first_high = Splat(first.high);
  const Vector last_low = Splat(last.low);
  const Vector last_high = Splat(last.high);
  const bool clamp_first = first.clamps;
  const bool clamp_last = last.clamps;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* sums = block.sums.row(row);
    float* out = block.out.row(row);
    for (int64_t i = 0; i < block.columns; i += kLanes) {
      const int64_t left = block.columns - i;
      Vector v = ReadUpTo(left, sums + i);
      if (clamp_first) v = Clip(v, first_low, first_high);
      if constexpr (kResidual)
        v = hn::Add(v, ReadUpTo(left, block.residual.row(row) + i));
      if (clamp_last) v = Clip(v, last_low, last_high);
      WriteUpTo(left, v, out + i);
    }
  }
}

void UnaryRows(const op::Unary& op, const TailBlock& block, Matrix x,
               Matrix y) {
  if (x.stride == block.columns && y.stride == block.columns) {
    return UnaryLoop(op, x.data, y.data, block.rows * block.columns);
  }
  if (block.columns % kLanes == 0 && block.columns < 4 * kLanes) {
    for (int64_t c = 0; c < block.columns; c += kLanes) {
      MapStrip(op, {x.data + c, y.data + c, block.rows * kLanes, x.stride,
                    y.stride});
    }
    return;
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    UnaryLoop(op, x.row(row), y.row(row), block.columns);
  }
}

void TailLoop(const Tail& tail, TailBlock block) {
  const bool has_residual = block.residual.data != nullptr;
  const Bounds first(tail.activation);
  const Bounds last(tail.final_activation);
  if (tail.activation && !first.clamps) {
    // Ragged rows are faster done together, and then copied.
    const bool ends_here =
        !has_residual && !tail.final_activation &&
        (block.out.stride == block.columns || block.columns % kLanes == 0);
    UnaryRows(*tail.activation, block, block.sums,
              ends_here ? block.out : block.sums);
    if (ends_here) return;
  }
  if (block.sums.stride == block.columns && block.out.stride == block.columns &&
      (!has_residual || block.residual.stride == block.columns)) {
    block.columns *= std::exchange(block.rows, 1);
  }
  if (has_residual) {
    ClampAddClamp<true>(first, last, block);
  } else if (first.clamps || last.clamps || block.out.data != block.sums.data) {
    ClampAddClamp<false>(first, last, block);
  }
  if (tail.final_activation && !last.clamps) {
    UnaryRows(*tail.final_activation, block, block.out, block.out);
  }
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(UnaryLoop);
HWY_EXPORT(TailLoop);

void Unary(const op::Unary& op, const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(UnaryLoop)(op, x, y, count);
}

void ApplyTail(const Tail& tail, const TailBlock& block) {
  HWY_DYNAMIC_DISPATCH(TailLoop)(tail, block);
}

}  // namespace inferry::cpu::simd
#endif
