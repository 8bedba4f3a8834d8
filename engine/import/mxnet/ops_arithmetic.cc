// Elementwise functions of one or two tensors, or of a tensor and a number.

#include <array>
#include <numbers>

#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

using Function = Value (*)(Builder& b, Value x);
using Combination = Value (*)(Builder& b, Value x, Value y);

template <UnaryKind kKind>
Value Core(Builder& b, Value x) {
  return b.Apply(kKind, x);
}

Value Abs(Builder& b, Value x) { return b.Apply(UnaryKind::kAbs, x); }
Value Floor(Builder& b, Value x) { return b.Apply(UnaryKind::kFloor, x); }
Value Log(Builder& b, Value x) { return b.Apply(UnaryKind::kLog, x); }
Value Square(Builder& b, Value x) { return b.Mul(x, x); }
Value Reciprocal(Builder& b, Value x) { return b.Div(b.ScalarLike(x, 1), x); }

Value ReciprocalRoot(Builder& b, Value x) {
  return Reciprocal(b, b.Apply(UnaryKind::kSqrt, x));
}

Value ReciprocalCubeRoot(Builder& b, Value x) {
  return Reciprocal(b, CubeRoot(b, x));
}

// In f64, so that powers of two round to whole numbers.
Value Log2(Builder& b, Value x) {
  const Value wide = Log(b, b.Cast(x, DType::kF64));
  return b.Div(wide, b.ScalarLike(wide, std::numbers::ln2));
}

Value Log10(Builder& b, Value x) {
  return Scaled(b, Log(b, b.Cast(x, DType::kF64)), std::numbers::log10e);
}

// Near 0, where `formula` has cancelled its digits, x + curve * x * x.
Value SeriesNearZero(Builder& b, Value x, double curve, Value formula) {
  return b.Select(Less(b, Abs(b, x), b.ScalarLike(x, 1e-5)),
                  b.Add(x, Scaled(b, Square(b, x), curve)), formula);
}

Value Log1p(Builder& b, Value x) {
  x = b.Cast(x, DType::kF64);
  return SeriesNearZero(b, x, -0.5, Log(b, Shifted(b, x, 1)));
}

Value Expm1(Builder& b, Value x) {
  x = b.Cast(x, DType::kF64);
  return SeriesNearZero(b, x, 0.5, Shifted(b, b.Apply(UnaryKind::kExp, x), -1));
}

Value Degrees(Builder& b, Value x) {
  return Scaled(b, x, 180 / std::numbers::pi);
}

Value Radians(Builder& b, Value x) {
  return Scaled(b, x, std::numbers::pi / 180);
}

Value Truncate(Builder& b, Value x) {
  return b.Mul(b.Apply(UnaryKind::kSign, x), Floor(b, Abs(b, x)));
}

// Adding a half first would round up the number just below a half.
Value RoundHalfAway(Builder& b, Value x) {
  const Value whole = Floor(b, Abs(b, x));
  const Value up = b.Apply(BinaryKind::kLessOrEqual, b.ScalarLike(x, 0.5),
                           b.Sub(Abs(b, x), whole));
  return b.Mul(b.Apply(UnaryKind::kSign, x),
               b.Select(up, Shifted(b, whole, 1), whole));
}

Value RoundHalfDown(Builder& b, Value x) {
  const Value whole = Floor(b, x);
  const Value up = Less(b, b.ScalarLike(x, 0.5), b.Sub(x, whole));
  return b.Select(up, Shifted(b, whole, 1), whole);
}

// Results, true and false among them, take the type of the input.
template <Function kFunction>
Value OfNumbers(Builder& b, NodeView& n) {
  return b.Cast(kFunction(b, n.Input(0)), b.dtype(n.Input(0)));
}

template <Function kFunction>
Value OfFloats(Builder& b, NodeView& n) {
  const DType dtype = b.dtype(n.Input(0));
  const Value x = b.Cast(n.Input(0), IsFloat(dtype) ? dtype : DType::kF64);
  return b.Cast(kFunction(b, x), dtype);
}

template <BinaryKind kKind>
Value Core(Builder& b, Value x, Value y) {
  return b.Apply(kKind, x, y);
}

template <Combination kFunction>
Value Swapped(Builder& b, Value x, Value y) {
  return kFunction(b, y, x);
}

constexpr Combination kAdd = Core<BinaryKind::kAdd>;
constexpr Combination kSub = Core<BinaryKind::kSub>;
constexpr Combination kMul = Core<BinaryKind::kMul>;
constexpr Combination kDiv = Core<BinaryKind::kDiv>;
constexpr Combination kPow = Core<BinaryKind::kPow>;
constexpr Combination kMin = Core<BinaryKind::kMin>;
constexpr Combination kMax = Core<BinaryKind::kMax>;
constexpr Combination kAtMost = Core<BinaryKind::kLessOrEqual>;

// A divisor of 0 gives 0.
Value Modulo(Builder& b, Value x, Value y) {
  if (SingleConstant(b, y).value_or(0) != 0)
    return b.Apply(BinaryKind::kMod, x, y);
  const Value divides = IsTrue(b, y);
  const Value divisor = b.Select(divides, y, b.ScalarLike(y, 1));
  return b.Select(divides, b.Apply(BinaryKind::kMod, x, divisor),
                  b.ScalarLike(x, 0));
}

Value Hypotenuse(Builder& b, Value x, Value y) {
  return b.Apply(UnaryKind::kSqrt, b.Add(Square(b, b.Cast(x, DType::kF64)),
                                         Square(b, b.Cast(y, DType::kF64))));
}

Value Differ(Builder& b, Value x, Value y) { return Not(b, Equal(b, x, y)); }

Value And(Builder& b, Value x, Value y) {
  return b.Mul(IsTrue(b, x), IsTrue(b, y));
}

Value Or(Builder& b, Value x, Value y) {
  return b.Add(IsTrue(b, x), IsTrue(b, y));
}

Value Xor(Builder& b, Value x, Value y) {
  return Differ(b, IsTrue(b, x), IsTrue(b, y));
}

template <Combination kFunction>
Value OfPair(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Cast(kFunction(b, x, n.Input(1)), b.dtype(x));
}

template <Combination kFunction>
Value OfEqualPair(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Cast(kFunction(b, x, ShapedAs(b, n, x, n.Input(1))), b.dtype(x));
}

// Integers stay integers, and truncate the number, unless is_int is off.
template <Combination kFunction>
Value WithScalar(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  if (!n.Flag("is_int", true) && !IsFloat(b.dtype(x)))
    x = b.Cast(x, DType::kF64);
  return b.Cast(kFunction(b, x, b.ScalarLike(x, n.Float("scalar", 1))),
                b.dtype(x));
}

Value Sum(Builder& b, NodeView& n) {
  Value sum;
  for (const Value x : n.AllInputs())
    sum = sum.valid() ? b.Add(sum, ShapedAs(b, n, sum, x)) : x;
  return sum;
}

Value Clip(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kClamp, n.Input(0), n.Float("a_min"),
                 n.Float("a_max"));
}

Value SmoothL1(Builder& b, NodeView& n) {
  n.Ignore({"is_int"});
  const Value x = n.Input(0);
  const double sigma = n.Float("scalar", 1);
  const double bend = 1 / (sigma * sigma);
  return b.Select(Less(b, b.ScalarLike(x, bend), Abs(b, x)),
                  Shifted(b, Abs(b, x), -bend / 2),
                  Scaled(b, Square(b, x), 0.5 / bend));
}

Value DivideByRootOfWidth(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Div(
      x, b.Apply(UnaryKind::kSqrt, SizeScalar(b, b.dim(x, -1), b.dtype(x))));
}

Value Cast(Builder& b, NodeView& n) {
  if (!n.Has("dtype")) return n.Refuse("dtype", "an element type");
  return b.Cast(n.Input(0), n.ElementType("dtype", DType::kF32));
}

// To the widest type among the inputs, or the narrowest.
Value Multicast(Builder& b, NodeView& n) {
  n.Ignore({"num_outputs"});
  const bool narrow = n.Flag("cast_narrow");
  const Values inputs = n.AllInputs();
  DType common = b.dtype(inputs[0]);
  for (const Value x : inputs) {
    const size_t size = SizeOf(b.dtype(x));
    if (narrow ? size < SizeOf(common) : size > SizeOf(common))
      common = b.dtype(x);
  }
  for (int i = 1; i < n.input_count(); ++i)
    n.SetOutput(i, b.Cast(inputs[i], common));
  return b.Cast(inputs[0], common);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"abs", OfNumbers<Abs>},
    {"arccos", OfFloats<Core<UnaryKind::kAcos>>},
    {"arccosh", OfFloats<Acosh>},
    {"arcsin", OfFloats<Core<UnaryKind::kAsin>>},
    {"arcsinh", OfFloats<Asinh>},
    {"arctan", OfFloats<Core<UnaryKind::kAtan>>},
    {"arctanh", OfFloats<Atanh>},
    {"cbrt", OfFloats<CubeRoot>},
    {"ceil", OfFloats<Core<UnaryKind::kCeil>>},
    {"cos", OfFloats<Core<UnaryKind::kCos>>},
    {"cosh", OfFloats<Cosh>},
    {"degrees", OfFloats<Degrees>},
    {"erf", OfFloats<Core<UnaryKind::kErf>>},
    {"exp", OfFloats<Core<UnaryKind::kExp>>},
    {"expm1", OfFloats<Expm1>},
    {"floor", OfFloats<Floor>},
    {"log", OfFloats<Log>},
    {"log10", OfFloats<Log10>},
    {"log1p", OfFloats<Log1p>},
    {"log2", OfFloats<Log2>},
    {"logical_not", OfNumbers<Not>},
    {"negative", OfNumbers<Core<UnaryKind::kNeg>>},
    {"radians", OfFloats<Radians>},
    {"rcbrt", OfFloats<ReciprocalCubeRoot>},
    {"reciprocal", OfFloats<Reciprocal>},
    {"rint", OfFloats<RoundHalfDown>},
    {"round", OfFloats<RoundHalfAway>},
    {"rsqrt", OfFloats<ReciprocalRoot>},
    {"sign", OfNumbers<Core<UnaryKind::kSign>>},
    {"sin", OfFloats<Core<UnaryKind::kSin>>},
    {"sinh", OfFloats<Sinh>},
    {"sqrt", OfFloats<Core<UnaryKind::kSqrt>>},
    {"square", OfNumbers<Square>},
    {"tan", OfFloats<Core<UnaryKind::kTan>>},
    {"trunc fix", OfFloats<Truncate>},

    {"broadcast_add broadcast_plus", OfPair<kAdd>},
    {"broadcast_div", OfPair<kDiv>},
    {"broadcast_equal", OfPair<Equal>},
    {"broadcast_greater", OfPair<Swapped<Less>>},
    {"broadcast_greater_equal", OfPair<Swapped<kAtMost>>},
    {"broadcast_hypot", OfPair<Hypotenuse>},
    {"broadcast_lesser", OfPair<Less>},
    {"broadcast_lesser_equal", OfPair<kAtMost>},
    {"broadcast_logical_and", OfPair<And>},
    {"broadcast_logical_or", OfPair<Or>},
    {"broadcast_logical_xor", OfPair<Xor>},
    {"broadcast_maximum", OfPair<kMax>},
    {"broadcast_minimum", OfPair<kMin>},
    {"broadcast_mod", OfPair<Modulo>},
    {"broadcast_mul", OfPair<kMul>},
    {"broadcast_not_equal", OfPair<Differ>},
    {"broadcast_power", OfPair<kPow>},
    {"broadcast_sub broadcast_minus", OfPair<kSub>},

    {"elemwise_add _add _plus _Plus _grad_add", OfEqualPair<kAdd>},
    {"elemwise_div _div _Div", OfEqualPair<kDiv>},
    {"elemwise_mul _mul _Mul", OfEqualPair<kMul>},
    {"elemwise_sub _sub _minus _Minus", OfEqualPair<kSub>},
    {"_equal _Equal", OfEqualPair<Equal>},
    {"_greater _Greater", OfEqualPair<Swapped<Less>>},
    {"_greater_equal _Greater_Equal", OfEqualPair<Swapped<kAtMost>>},
    {"_hypot _Hypot", OfEqualPair<Hypotenuse>},
    {"_lesser _Lesser", OfEqualPair<Less>},
    {"_lesser_equal _Lesser_Equal", OfEqualPair<kAtMost>},
    {"_logical_and _Logical_And", OfEqualPair<And>},
    {"_logical_or _Logical_Or", OfEqualPair<Or>},
    {"_logical_xor _Logical_Xor", OfEqualPair<Xor>},
    {"_maximum _Maximum", OfEqualPair<kMax>},
    {"_minimum _Minimum", OfEqualPair<kMin>},
    {"_mod _Mod", OfEqualPair<Modulo>},
    {"_not_equal _Not_Equal", OfEqualPair<Differ>},
    {"_power _Power", OfEqualPair<kPow>},

    {"_div_scalar _DivScalar", WithScalar<kDiv>},
    {"_equal_scalar _EqualScalar", WithScalar<Equal>},
    {"_greater_equal_scalar _GreaterEqualScalar", WithScalar<Swapped<kAtMost>>},
    {"_greater_scalar _GreaterScalar", WithScalar<Swapped<Less>>},
    {"_hypot_scalar _HypotScalar", WithScalar<Hypotenuse>},
    {"_lesser_equal_scalar _LesserEqualScalar", WithScalar<kAtMost>},
    {"_lesser_scalar _LesserScalar", WithScalar<Less>},
    {"_logical_and_scalar _LogicalAndScalar", WithScalar<And>},
    {"_logical_or_scalar _LogicalOrScalar", WithScalar<Or>},
    {"_logical_xor_scalar _LogicalXorScalar", WithScalar<Xor>},
    {"_maximum_scalar _MaximumScalar", WithScalar<kMax>},
    {"_minimum_scalar _MinimumScalar", WithScalar<kMin>},
    {"_minus_scalar _MinusScalar", WithScalar<kSub>},
    {"_mod_scalar _ModScalar", WithScalar<Modulo>},
    {"_mul_scalar _MulScalar", WithScalar<kMul>},
    {"_not_equal_scalar _NotEqualScalar", WithScalar<Differ>},
    {"_plus_scalar _PlusScalar", WithScalar<kAdd>},
    {"_power_scalar _PowerScalar", WithScalar<kPow>},
    {"_rdiv_scalar _RDivScalar", WithScalar<Swapped<kDiv>>},
    {"_rminus_scalar _RMinusScalar", WithScalar<Swapped<kSub>>},
    {"_rmod_scalar _RModScalar", WithScalar<Swapped<Modulo>>},
    {"_rpower_scalar _RPowerScalar", WithScalar<Swapped<kPow>>},

    {"Cast cast amp_cast", Cast},
    {"_contrib_div_sqrt_dim", DivideByRootOfWidth},
    {"add_n ElementWiseSum", Sum},
    {"amp_multicast", Multicast},
    {"clip", Clip},
    {"smooth_l1", SmoothL1},
});

}  // namespace

Operators ArithmeticOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
