// Functions of one operand on Highway's own mathematics: all of those in f64,
// and those that networks seldom use in f32.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/backends/cpu/simd/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/functions.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
#include "hwy/contrib/math/math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

template <typename T>
struct Span {
  const T* x;
  T* y;
  int64_t count;
};

template <typename T, typename Function>
HWY_INLINE void Map(Span<T> span, Function f) {
  for (int64_t i = 0; i < span.count; i += kLanesOf<T>) {
    const int64_t left = span.count - i;
    WriteUpTo(left, f(ReadUpTo(left, span.x + i)), span.y + i);
  }
}

// `fast` holds from `low` to `high`; `exact` takes the other lanes, and NaN.
template <typename T, typename Function>
HWY_INLINE void MapWithin(Span<T> span, double low, double high, Function fast,
                          double (*exact)(double)) {
  const hn::ScalableTag<T> d;
  const auto lowest = static_cast<T>(low);
  const auto highest = static_cast<T>(high);
  Map(span, [&](auto v) HWY_ATTR {
    const auto inside =
        hn::And(hn::Ge(v, hn::Set(d, lowest)), hn::Le(v, hn::Set(d, highest)));
    const auto result = fast(hn::IfThenElse(inside, v, hn::Set(d, highest)));
    if (HWY_LIKELY(hn::AllTrue(d, inside))) return result;
    T x[kLanesOf<T>];
    T y[kLanesOf<T>];
    Write(v, x);
    Write(result, y);
    for (int64_t k = 0; k < kLanesOf<T>; ++k) {
      if (!(x[k] >= lowest && x[k] <= highest)) y[k] = exact(x[k]);
    }
    return Read(y);
  });
}

#define INFERRY_OF_V(expression) [&](auto v) HWY_ATTR { return expression; }

template <typename T>
void RareFunction(UnaryKind kind, Span<T> span) {
  using enum UnaryKind;
  using Limits = std::numeric_limits<T>;
  const hn::ScalableTag<T> d;
  // Highway's sine and cosine lose precision further out.
  constexpr double kWidestAngle = 1000;
  switch (kind) {
    case kFloor:
      return Map(span, INFERRY_OF_V(hn::Floor(v)));
    case kCeil:
      return Map(span, INFERRY_OF_V(hn::Ceil(v)));
    case kRound:
      return MapWithin(span, -1e6, 1e6, INFERRY_OF_V(hn::Round(v)), nearbyint);
    case kLog:
      return MapWithin(span, Limits::min(), Limits::max() / 2,
                       INFERRY_OF_V(hn::Log(d, v)), log);
    case kSin:
      return MapWithin(span, -kWidestAngle, kWidestAngle,
                       INFERRY_OF_V(hn::Sin(d, v)), sin);
    case kCos:
      return MapWithin(span, -kWidestAngle, kWidestAngle,
                       INFERRY_OF_V(hn::Cos(d, v)), cos);
    case kTan:
      return MapWithin(span, -kWidestAngle, kWidestAngle,
                       INFERRY_OF_V(hn::Div(hn::Sin(d, v), hn::Cos(d, v))),
                       tan);
    case kAsin:
      return MapWithin(span, -1, 1, INFERRY_OF_V(hn::Asin(d, v)), asin);
    case kAcos:
      return MapWithin(span, -1, 1, INFERRY_OF_V(hn::Acos(d, v)), acos);
    default:
      return MapWithin(span, -1e15, 1e15, INFERRY_OF_V(hn::Atan(d, v)), atan);
  }
}

void RareFloats(UnaryKind kind, const float* x, float* y, int64_t count) {
  RareFunction<float>(kind, {x, y, count});
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

// Highway has no error function, and the others are rare in f64.
double ScalarActivation(const op::Unary& op, double x) {
  using enum UnaryKind;
  constexpr double kTanhScale =
      2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (op.kind) {
    case kErf:
      return std::erf(x);
    case kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kElu:
      return x < 0 ? op.alpha * std::expm1(x) : x;
    case kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    default:
      return x * Logistic(kTanhScale * x * (1 + 0.044715 * x * x));
  }
}

void UnaryDoubles(const op::Unary& op, const double* x, double* y,
                  int64_t count) {
  using enum UnaryKind;
  constexpr double kWidestPower = 700;
  const Span<double> span = {x, y, count};
  const hn::ScalableTag<double> d;
  const auto alpha = hn::Set(d, op.alpha);
  const auto beta = hn::Set(d, op.beta);
  const auto zero = hn::Zero(d);
  const auto one = hn::Set(d, 1);
  const auto divisor = INFERRY_OF_V(hn::Add(one, hn::Exp(d, hn::Neg(v))));
  const auto ramp = INFERRY_OF_V(Clip(hn::MulAdd(alpha, v, beta), zero, one));
  switch (op.kind) {
    case kAbs:
      return Map(span, INFERRY_OF_V(hn::Abs(v)));
    case kNeg:
      return Map(span, INFERRY_OF_V(hn::Neg(v)));
    case kSign:
      return Map(span, INFERRY_OF_V(hn::IfThenElse(hn::Gt(hn::Abs(v), zero),
                                                   hn::CopySign(one, v), v)));
    case kClamp:
      return Map(span, INFERRY_OF_V(Clip(v, alpha, beta)));
    case kSqrt:
      return Map(span, INFERRY_OF_V(hn::Sqrt(v)));
    case kLeakyRelu:
      return Map(span, INFERRY_OF_V(hn::IfThenElse(hn::Lt(v, zero),
                                                   hn::Mul(alpha, v), v)));
    case kHardSigmoid:
      return Map(span, ramp);
    case kHardSwish:
      return Map(span, INFERRY_OF_V(hn::Mul(v, ramp(v))));
    case kExp:
      return MapWithin(span, -kWidestPower, kWidestPower,
                       INFERRY_OF_V(hn::Exp(d, v)), exp);
    case kTanh:
      return MapWithin(span, -kWidestPower, kWidestPower,
                       INFERRY_OF_V(hn::Tanh(d, v)), tanh);
    case kSigmoid:
      return MapWithin(span, -kWidestPower, kWidestPower,
                       INFERRY_OF_V(hn::Div(one, divisor(v))), Logistic);
    case kSilu:
      return MapWithin(span, -kWidestPower, kWidestPower,
                       INFERRY_OF_V(hn::Div(v, divisor(v))),
                       [](double far) { return far * Logistic(far); });
    case kErf:
    case kSoftplus:
    case kElu:
    case kGelu:
    case kGeluTanh:
      for (int64_t i = 0; i < count; ++i) y[i] = ScalarActivation(op, x[i]);
      return;
    case kFloor:
    case kCeil:
    case kRound:
    case kLog:
    case kSin:
    case kCos:
    case kTan:
    case kAsin:
    case kAcos:
    case kAtan:
      return RareFunction(op.kind, span);
  }
}

#undef INFERRY_OF_V

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(RareFloats);
HWY_EXPORT(UnaryDoubles);

void RareUnary(UnaryKind kind, const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RareFloats)(kind, x, y, count);
}

void Unary(const op::Unary& op, const double* x, double* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(UnaryDoubles)(op, x, y, count);
}

}  // namespace inferry::cpu::simd
#endif
