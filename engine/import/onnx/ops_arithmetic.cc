// Elementwise arithmetic, logic and casts.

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

Value Pow(Builder& b, NodeView& n) {
  const Value base = n.Input(0);
  const Value exponent = n.Input(1);
  const bool fractional = IsFloat(b.dtype(exponent)) && !IsFloat(b.dtype(base));
  const DType dtype = fractional ? DType::kF64 : b.dtype(base);
  return b.Cast(
      b.Apply(BinaryKind::kPow, b.Cast(base, dtype), b.Cast(exponent, dtype)),
      b.dtype(base));
}

Value Mod(Builder& b, NodeView& n) {
  return b.Apply(n.Flag("fmod") ? BinaryKind::kRemainder : BinaryKind::kMod,
                 n.Input(0), n.Input(1));
}

Value Clip(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  std::array<double, 2> bounds = {n.Float("min", -kInfinity),
                                  n.Float("max", kInfinity)};
  Values limits(2);
  // A double cannot hold every integer.
  bool fixed = IsFloat(b.dtype(x));
  for (int i = 0; i < 2; ++i) {
    if (!n.OptionalInput(i + 1).valid()) continue;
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

Value BitwiseNot(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Sub(b.Constant(MakeTensor<int64_t>(b.dtype(x), {}, {-1})), x);
}

Value BitShift(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value factor =
      b.Apply(BinaryKind::kPow, b.ScalarLike(x, 2), n.Input(1));
  return n.Choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})
             ? b.Mul(x, factor)
             : b.Div(x, factor);
}

Value CastTo(Builder& b, NodeView& n, DType dtype) {
  n.Ignore({"saturate", "round_mode"});  // These are for 8-bit floats.
  return b.Cast(n.Input(0), dtype);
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
    {"Floor", Unary<UnaryKind::kFloor>},
    {"Greater", Swapped<BinaryKind::kLess>},
    {"GreaterOrEqual", Swapped<BinaryKind::kLessOrEqual>},
    {"IsInf", IsInf},
    {"IsNaN", Formula<IsNan>},
    {"Less", Binary<BinaryKind::kLess>},
    {"LessOrEqual", Binary<BinaryKind::kLessOrEqual>},
    {"Log", Unary<UnaryKind::kLog>},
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
    {"Sub", Binary<BinaryKind::kSub>},
    {"Sum", Variadic<BinaryKind::kAdd>},
    {"Tan", Unary<UnaryKind::kTan>},
    {"Tanh", Unary<UnaryKind::kTanh>},
    {"Where", Where},
    {"Xor", Xor},
});

}  // namespace

Operators ArithmeticOperators() { return kOperators; }

}  // namespace inferry::onnx_import
