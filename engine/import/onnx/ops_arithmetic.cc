// Elementwise arithmetic, logic and casts.

#include <algorithm>
#include <array>
#include <limits>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <UnaryKind kKind>
Value Unary(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(0));
}

template <BinaryKind kKind>
Value Binary(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(0), n.Input(1));
}

template <BinaryKind kKind>
Value Swapped(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(1), n.Input(0));
}

template <BinaryKind kKind>
Value Variadic(Builder& b, NodeView& n) {
  const Values inputs = n.AllInputs();
  Value total = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i)
    total = b.Apply(kKind, total, inputs[i]);
  return total;
}

// x - log(sum(exp(x))) is how ONNX spells out LogSoftmax. Step by step it would
// round a log-probability near 0 to 0.
Value Sub(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const auto operand_of = [&](Value y, UnaryKind kind) {
    const std::optional<Node> node = b.producer(y);
    return node && node->op == Op(op::Unary{kind}) ? node->inputs[0] : Value{};
  };
  const std::optional<Node> total =
      b.producer(operand_of(n.Input(1), UnaryKind::kLog));
  const auto* sum = total ? total->as<op::Reduce>() : nullptr;
  if (sum != nullptr && sum->kind == ReduceKind::kSum &&
      sum->axes.size() == 1 &&
      operand_of(total->inputs[0], UnaryKind::kExp) == x) {
    return b.Emit(op::Softmax{sum->axes[0], true}, {x});
  }
  return b.Sub(x, n.Input(1));
}

Value Mean(Builder& b, NodeView& n) {
  const Value sum = Variadic<BinaryKind::kAdd>(b, n);
  return b.Div(sum,
               b.ScalarLike(sum, static_cast<double>(n.AllInputs().size())));
}

Value Reciprocal(Builder& b, NodeView& n) {
  return b.Div(b.ScalarLike(n.Input(0), 1), n.Input(0));
}

template <Value (*kFormula)(Builder&, Value)>
Value Formula(Builder& b, NodeView& n) {
  return kFormula(b, n.Input(0));
}

// ELU is exp(x) - 1 below zero, with no digits lost.
Value Expm1(Builder& b, NodeView& n) {
  const Value x = b.Cast(n.Input(0), DType::kF64);
  const auto below_zero = [&](Value y) {
    return b.Apply(UnaryKind::kElu, y, 1);
  };
  const Value above_zero = b.Mul(b.Apply(UnaryKind::kExp, x),
                                 Scaled(b, below_zero(Scaled(b, x, -1)), -1));
  return b.Cast(
      b.Select(Less(b, b.ScalarLike(x, 0), x), above_zero, below_zero(x)),
      b.dtype(n.Input(0)));
}

// A ratio puts back what rounding 1 + x took away.
Value Log1p(Builder& b, NodeView& n) {
  const Value x = b.Cast(n.Input(0), DType::kF64);
  const Value one = b.ScalarLike(x, 1);
  const Value sum = b.Add(x, one);
  const Value ratio =
      b.Select(Equal(b, sum, x), one, b.Div(x, b.Sub(sum, one)));
  return b.Cast(b.Select(Equal(b, sum, one), x,
                         b.Mul(b.Apply(UnaryKind::kLog, sum), ratio)),
                b.dtype(n.Input(0)));
}

// In a type that holds the exponent too, unless that is past 2^24.
Value Pow(Builder& b, NodeView& n) {
  const Value base = n.Input(0);
  const Value exponent = n.Input(1);
  DType dtype = b.dtype(base);
  if (IsFloat(b.dtype(exponent)) && !IsFloat(dtype)) dtype = DType::kF64;
  if (dtype != b.dtype(exponent) && IsFloat(dtype) && SizeOf(dtype) == 2)
    dtype = DType::kF32;
  return b.Cast(
      b.Apply(BinaryKind::kPow, b.Cast(base, dtype), b.Cast(exponent, dtype)),
      b.dtype(base));
}

Value Mod(Builder& b, NodeView& n) {
  return b.Apply(n.Flag("fmod") ? BinaryKind::kRemainder : BinaryKind::kMod,
                 n.Input(0), n.Input(1));
}

// What Clip takes for a missing bound: the largest finite float of the type.
double DefaultBound(DType dtype) {
  if (dtype == DType::kF16) return 65504;
  if (dtype == DType::kBF16) return 0x1.fep127;
  if (dtype == DType::kF32) return std::numeric_limits<float>::max();
  return dtype == DType::kF64 ? std::numeric_limits<double>::max() : kInfinity;
}

Value Clip(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const double largest = DefaultBound(b.dtype(x));
  std::array<double, 2> bounds = {n.Has("min") ? n.Float("min", 0) : -largest,
                                  n.Has("max") ? n.Float("max", 0) : largest};
  Values limits(2);
  // A double cannot hold every integer.
  const bool on_floats = IsFloat(b.dtype(x));
  bool fixed = on_floats;
  for (int i = 0; i < 2; ++i) {
    if (!n.OptionalInput(i + 1).valid()) {
      if (on_floats) limits[i] = b.ScalarLike(x, bounds[i]);
      continue;
    }
    limits[i] = n.ScalarInput(i + 1);
    const std::optional<double> bound = SingleConstant(b, limits[i]);
    bounds[i] = bound.value_or(0);
    fixed = fixed && bound.has_value();
  }
  if (fixed || limits == Values(2))
    return b.Apply(UnaryKind::kClamp, x, bounds[0], bounds[1]);
  if (limits[0].valid()) x = b.Apply(BinaryKind::kMax, x, limits[0]);
  return limits[1].valid() ? b.Apply(BinaryKind::kMin, x, limits[1]) : x;
}

Value IsInf(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  // Nothing equals NaN.
  const auto equals = [&](const char* wanted, double infinity) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    return Equal(b, x, b.ScalarLike(x, n.Flag(wanted, true) ? infinity : nan));
  };
  return b.Add(equals("detect_positive", kInfinity),
               equals("detect_negative", -kInfinity));
}

Value LogicalNot(Builder& b, NodeView& n) { return Not(b, n.Input(0)); }

Value Xor(Builder& b, NodeView& n) {
  return Not(b, Equal(b, n.Input(0), n.Input(1)));
}

Value Where(Builder& b, NodeView& n) {
  return b.Select(n.Input(0), n.Input(1), n.Input(2));
}

Value Complement(Builder& b, Value x) {
  return b.Sub(b.Constant(MakeTensor<int64_t>(b.dtype(x), {}, {-1})), x);
}

Value BitwiseNot(Builder& b, NodeView& n) { return Complement(b, n.Input(0)); }

// Shifts by a negative amount, or by all the bits, leave only the sign's fill.
Value BitShift(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value amount = n.Input(1);
  const bool left =
      n.Choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}});
  const bool fills = !left && IsSignedInteger(b.dtype(x));
  const double most = 8.0 * SizeOf(b.dtype(x)) - (fills ? 2 : 1);
  const Value steps = b.Apply(UnaryKind::kClamp, amount, 0, most);
  const Value factor = b.Apply(BinaryKind::kPow, b.ScalarLike(x, 2), steps);
  const Value zero = b.ScalarLike(x, 0);
  const auto shifted = [&](Value bits) {
    return b.Select(Equal(b, steps, amount),
                    left ? b.Mul(bits, factor) : b.Div(bits, factor), zero);
  };
  if (!fills) return shifted(x);
  return b.Select(Less(b, x, zero), Complement(b, shifted(Complement(b, x))),
                  shifted(x));
}

// ONNX leaves open what becomes of a float that the integer type cannot hold.
// ONNX Runtime on x86-64 makes an i32 or an i64 of it, the lowest one if that
// cannot hold it either, and keeps the low bits.
Value FloatToInteger(Builder& b, Value x, DType dtype) {
  const bool wide = SizeOf(dtype) == 8 || dtype == DType::kU32;
  const auto below = [&](double limit) {
    return Less(b, x, b.ScalarLike(x, limit));
  };
  const Value held =
      b.Select(below(wide ? 0x1p63 : 0x1p31), x, b.ScalarLike(x, -kInfinity));
  const Value y = b.Cast(b.Cast(held, wide ? DType::kI64 : DType::kI32), dtype);
  if (dtype != DType::kU64) return y;
  const Value high =
      b.Apply(BinaryKind::kLessOrEqual, b.ScalarLike(x, 0x1p63), x);
  return b.Select(
      high, b.Select(below(0x1p64), b.Cast(x, dtype), b.ScalarLike(y, 0)), y);
}

// Such a list must stay plain for the builder to follow, and its sizes fit.
bool HoldsOpenSizes(const Builder& b, Value x) {
  return !b.constant(x) && std::ranges::any_of(b.KnownElements(x), &Dim::known);
}

Value CastTo(Builder& b, NodeView& n, DType dtype) {
  n.Ignore({"saturate", "round_mode"});  // These are for 8-bit floats.
  const Value x = n.Input(0);
  return IsFloat(b.dtype(x)) && IsInteger(dtype) && !HoldsOpenSizes(b, x)
             ? FloatToInteger(b, x, dtype)
             : b.Cast(x, dtype);
}

Value Cast(Builder& b, NodeView& n) {
  if (!n.Has("to")) return b.Fail(Invalid("attribute \"to\" is missing"));
  return CastTo(b, n, n.TypeCode("to", DType::kF32));
}

Value CastLike(Builder& b, NodeView& n) {
  return CastTo(b, n, b.dtype(n.Input(1)));
}

Value BitCast(Builder& b, NodeView& n) {
  if (!n.Has("to")) return b.Fail(Invalid("attribute \"to\" is missing"));
  return b.Emit(op::Reinterpret{n.TypeCode("to", DType::kF32)}, {n.Input(0)});
}

// A sum counts the bits that both have twice: an or wants them once, and an
// exclusive or not at all.
template <int kExcess>
Value SumOfBits(Builder& b, NodeView& n) {
  const Value both = Binary<BinaryKind::kBitAnd>(b, n);
  return b.Sub(Binary<BinaryKind::kAdd>(b, n), Scaled(b, both, kExcess));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", Unary<UnaryKind::kAbs>},
    {"Acos", Unary<UnaryKind::kAcos>},
    {"Acosh", Formula<Acosh>},
    {"Add", Binary<BinaryKind::kAdd>},
    {"And", Binary<BinaryKind::kMul>},
    {"Asin", Unary<UnaryKind::kAsin>},
    {"Asinh", Formula<Asinh>},
    {"Atan", Unary<UnaryKind::kAtan>},
    {"Atanh", Formula<Atanh>},
    {"BitCast", BitCast},
    {"BitShift", BitShift},
    {"BitwiseAnd", Binary<BinaryKind::kBitAnd>},
    {"BitwiseNot", BitwiseNot},
    {"BitwiseOr", SumOfBits<1>},
    {"BitwiseXor", SumOfBits<2>},
    {"Cast", Cast},
    {"CastLike", CastLike},
    {"Ceil", Unary<UnaryKind::kCeil>},
    {"Clip", Clip},
    {"Cos", Unary<UnaryKind::kCos>},
    {"Cosh", Formula<Cosh>},
    {"Div", Binary<BinaryKind::kDiv>},
    {"Equal", Binary<BinaryKind::kEqual>},
    {"Erf", Unary<UnaryKind::kErf>},
    {"Exp", Unary<UnaryKind::kExp>},
    {"Expm1", Expm1},
    {"Floor", Unary<UnaryKind::kFloor>},
    {"Greater", Swapped<BinaryKind::kLess>},
    {"GreaterOrEqual", Swapped<BinaryKind::kLessOrEqual>},
    {"IsInf", IsInf},
    {"IsNaN", Formula<IsNan>},
    {"Less", Binary<BinaryKind::kLess>},
    {"LessOrEqual", Binary<BinaryKind::kLessOrEqual>},
    {"Log", Unary<UnaryKind::kLog>},
    {"Log1p", Log1p},
    {"Max", Variadic<BinaryKind::kMax>},
    {"Mean", Mean},
    {"Min", Variadic<BinaryKind::kMin>},
    {"Mod", Mod},
    {"Mul", Binary<BinaryKind::kMul>},
    {"Neg", Unary<UnaryKind::kNeg>},
    {"Not", LogicalNot},
    {"Or", Binary<BinaryKind::kAdd>},
    {"Pow", Pow},
    {"Reciprocal", Reciprocal},
    {"Round", Unary<UnaryKind::kRound>},
    {"Sigmoid", Unary<UnaryKind::kSigmoid>},
    {"Sign", Unary<UnaryKind::kSign>},
    {"Sin", Unary<UnaryKind::kSin>},
    {"Sinh", Formula<Sinh>},
    {"Softplus", Unary<UnaryKind::kSoftplus>},
    {"Sqrt", Unary<UnaryKind::kSqrt>},
    {"Sub", Sub},
    {"Sum", Variadic<BinaryKind::kAdd>},
    {"Tan", Unary<UnaryKind::kTan>},
    {"Tanh", Unary<UnaryKind::kTanh>},
    {"Where", Where},
    {"Xor", Xor},
});

}  // namespace

Operators ArithmeticOperators() { return kOperators; }

}  // namespace inferry::onnx_import
