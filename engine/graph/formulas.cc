#include "engine/graph/formulas.h"

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"

namespace inferry {
namespace {

Value Exact(Builder& b, Value x) { return b.Cast(x, DType::kF64); }

// log(x + sqrt(x * x + offset))
Value LogOfRootSum(Builder& b, Value x, double offset) {
  const Value root = b.Apply(UnaryKind::kSqrt, Shifted(b, b.Mul(x, x), offset));
  return b.Apply(UnaryKind::kLog, b.Add(x, root));
}

}  // namespace

Value Sinh(Builder& b, Value x) {
  const Value y = Exact(b, x);
  return b.Cast(b.Mul(b.Apply(UnaryKind::kTanh, y), Cosh(b, y)), b.dtype(x));
}

Value Cosh(Builder& b, Value x) {
  const Value y = Exact(b, x);
  const Value falling = b.Apply(UnaryKind::kExp, b.Apply(UnaryKind::kNeg, y));
  return b.Cast(Scaled(b, b.Add(b.Apply(UnaryKind::kExp, y), falling), 0.5),
                b.dtype(x));
}

Value Asinh(Builder& b, Value x) {
  const Value y = Exact(b, x);
  return b.Cast(b.Mul(b.Apply(UnaryKind::kSign, y),
                      LogOfRootSum(b, b.Apply(UnaryKind::kAbs, y), 1)),
                b.dtype(x));
}

Value Acosh(Builder& b, Value x) {
  return b.Cast(LogOfRootSum(b, Exact(b, x), -1), b.dtype(x));
}

Value Atanh(Builder& b, Value x) {
  const Value y = Exact(b, x);
  const Value ratio = b.Div(Shifted(b, y, 1), b.Sub(b.ScalarLike(y, 1), y));
  return b.Cast(Scaled(b, b.Apply(UnaryKind::kLog, ratio), 0.5), b.dtype(x));
}

Value IsNan(Builder& b, Value x) { return Not(b, Equal(b, x, x)); }

Value RootMeanSquare(Builder& b, Value x, const Shape& axes, double epsilon) {
  return b.Apply(
      UnaryKind::kSqrt,
      Shifted(b, Reduce(b, ReduceKind::kMean, b.Mul(x, x), axes), epsilon));
}

Value Centred(Builder& b, Value x, const Shape& axes) {
  return b.Sub(x, Reduce(b, ReduceKind::kMean, x, axes));
}

Value Standardized(Builder& b, Value x, int axis, double epsilon) {
  const Shape axes = AxisRange(axis, b.rank(x));
  const Value centred = Centred(b, Widened(b, x), axes);
  return b.Cast(b.Div(centred, RootMeanSquare(b, centred, axes, epsilon)),
                b.dtype(x));
}

Value LocalResponseNorm(Builder& b, Value x, int64_t size, double alpha,
                        double beta, double bias) {
  const Value y = Widened(b, x);
  // As a 1-D channels-last map, [N, C, rest] is pooled along C.
  const Window window = {
      {size}, {1}, {1}, {FloorDiv(Dim(size) - 1, 2)}, {FloorDiv(size, 2)}};
  const Value means = b.Emit(op::Pool{op::Pool::kAverageWithPadding, window},
                             {FlattenFrom(b, b.Mul(y, y), 2)});
  const Value base =
      Shifted(b, Scaled(b, b.Reshape(means, b.dims(y)), alpha), bias);
  return b.Cast(
      b.Div(y, b.Apply(BinaryKind::kPow, base, b.ScalarLike(y, beta))),
      b.dtype(x));
}

}  // namespace inferry
