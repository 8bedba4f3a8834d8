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

// The functions on arrays change them in place.

// Divides each of `x` by 1 + exp(-u).
template <int kCount>
HWY_INLINE void TimesSigmoids(Vector (&u)[kCount], Vector (&x)[kCount]) {
  Vector near[kCount];
  Vector scale[kCount];
  INFERRY_EACH(k, kCount) u[k] = Clip(u[k], Splat(-89), Splat(87));
  Powers<Base::kInverseOfE>(u, near, scale);
  INFERRY_EACH(k, kCount) {
    x[k] = hn::Div(x[k], hn::MulAdd(near[k], scale[k], Splat(1)));
  }
}

template <int kCount>
HWY_INLINE void Sigmoids(Vector (&x)[kCount]) {
  Vector u[kCount];
  INFERRY_EACH(k, kCount) u[k] = std::exchange(x[k], Splat(1));
  TimesSigmoids(u, x);
}

template <int kCount>
HWY_INLINE void Silus(Vector (&x)[kCount]) {
  Vector u[kCount];
  INFERRY_EACH(k, kCount) u[k] = x[k];
  TimesSigmoids(u, x);
}

template <int kCount>
HWY_INLINE void GeluTanhs(Vector (&x)[kCount]) {
  constexpr double kScale = 1.5957691216;  // 2 * sqrt(2 / pi)
  Vector u[kCount];
  INFERRY_EACH(k, kCount) {
    u[k] = hn::Mul(x[k],
                   Polynomial(hn::Mul(x[k], x[k]), kScale, kScale * 0.044715));
  }
  TimesSigmoids(u, x);
}

// A minimax fit within 4e-7 of the result. It has passed 1 by x = 10.
template <int kCount>
HWY_INLINE void Tanhs(Vector (&x)[kCount]) {
  Vector squares[kCount];
  Vector terms[kCount];
  INFERRY_EACH(k, kCount) {
    x[k] = Clip(x[k], Splat(-10), Splat(10));
    squares[k] = hn::Mul(x[k], x[k]);
  }
  Polynomials(squares, terms, 1, 0.134221094, 0.00354457896, 2.14269776e-05,
              1.45207925e-08);
  INFERRY_EACH(k, kCount) x[k] = hn::Mul(x[k], terms[k]);
  Polynomials(squares, terms, 1, 0.467554364, 0.0260628149, 0.000336620207,
              8.24621908e-07);
  INFERRY_EACH(k, kCount) {
    x[k] = Clip(hn::Div(x[k], terms[k]), Splat(-1), Splat(1));
  }
}

// max(x, 0) - |x| * P(-|x|). The logarithm of the normal distribution P is a
// minimax fit that keeps the result within 2e-7.
template <int kCount>
HWY_INLINE void Gelus(Vector (&x)[kCount]) {
  Vector sizes[kCount];
  Vector logarithms[kCount];
  Vector near[kCount];
  Vector scale[kCount];
  INFERRY_EACH(k, kCount) {
    const Vector size = hn::Abs(x[k]);
    sizes[k] = hn::Min(size, Splat(6));
    // Unlike a maximum, this gives NaN for minus infinity, as the definition
    // does.
    x[k] = hn::MulAdd(Splat(0.5F), x[k], hn::Mul(Splat(0.5F), size));
  }
  Polynomials(sizes, logarithms, -0.999999352, -1.1511367, -0.458969844,
              -0.0531510888, 0.00791633103, -0.000720493017, 2.76638584e-05);
  Powers<Base::kTwo>(logarithms, near, scale);
  INFERRY_EACH(k, kCount) {
    x[k] = hn::NegMulAdd(hn::Mul(sizes[k], scale[k]), near[k], x[k]);
  }
}

// Near zero the closed forms below cancel, so a series takes over.
HWY_INLINE Vector NearZero(Vector x, float reach, Vector near, Vector far) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(reach)), near, far);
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

#define INFERRY_MAP_SEVERAL(function) \
  return Map<4>(strip, [](auto& all) INFERRY_INLINE { function(all); })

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
      INFERRY_MAP_SEVERAL(Tanhs);
    case UnaryKind::kSigmoid:
      INFERRY_MAP_SEVERAL(Sigmoids);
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
      INFERRY_MAP_SEVERAL(Silus);
    case UnaryKind::kGelu:
      INFERRY_MAP_SEVERAL(Gelus);
    case UnaryKind::kGeluTanh:
      INFERRY_MAP_SEVERAL(GeluTanhs);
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
#undef INFERRY_MAP_SEVERAL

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
  if (block.sums.stride == block.columns && block.out.stride == block.columns &&
      (!kResidual || block.residual.stride == block.columns)) {
    block.columns *= std::exchange(block.rows, 1);
  }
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

void SlopeRows(const float* slopes, const TailBlock& block, Matrix x,
               Matrix y) {
  for (int64_t c = 0; c < block.columns; c += kLanes) {
    const int64_t left = block.columns - c;
    const Vector slope = Read(slopes + c);
    for (int64_t row = 0; row < block.rows; ++row) {
      WriteUpTo(left, LeakyRelu(ReadUpTo(left, x.row(row) + c), slope),
                y.row(row) + c);
    }
  }
}

void UnaryRows(const op::Unary& op, const Tail& tail, const TailBlock& block,
               Matrix x, Matrix y) {
  if (op.kind == UnaryKind::kLeakyRelu && tail.slopes != nullptr)
    return SlopeRows(tail.slopes->data() + block.first_column, block, x, y);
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

void TailLoop(const Tail& tail, const TailBlock& block) {
  const bool has_residual = block.residual.data != nullptr;
  const Bounds first(tail.activation);
  const Bounds last(tail.final_activation);
  if (tail.activation && !first.clamps) {
    // Ragged rows are faster done together, and then copied.
    const bool ends_here =
        !has_residual && !tail.final_activation &&
        (block.out.stride == block.columns || block.columns % kLanes == 0);
    UnaryRows(*tail.activation, tail, block, block.sums,
              ends_here ? block.out : block.sums);
    if (ends_here) return;
  }
  if (has_residual) {
    ClampAddClamp<true>(first, last, block);
  } else if (first.clamps || last.clamps || block.out.data != block.sums.data) {
    ClampAddClamp<false>(first, last, block);
  }
  if (tail.final_activation && !last.clamps) {
    UnaryRows(*tail.final_activation, tail, block, block.out, block.out);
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
