// Operators that work element by element.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"
#include "engine/tensor/convert.h"

namespace inferry::tflite_import {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Between them, the view's reading and writing do the whole conversion.
Value Convert(Builder& /*b*/, NodeView& n) { return n.Input(0); }

Value Cast(Builder& b, NodeView& n) {
  return b.Cast(n.Stored(0), n.OutputDef().dtype);
}

Value Bitcast(Builder& b, NodeView& n) {
  return b.Emit(op::Reinterpret{n.OutputDef().dtype}, {n.Stored(0)});
}

template <UnaryKind kKind>
Value Unary(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(0));
}

template <FusedActivation kKind>
Value Rectifier(Builder& b, NodeView& n) {
  return Activate(b, n.Input(0), kKind);
}

Value UnitClamp(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kClamp, n.Input(0), 0, 1);
}

Value LeakyRelu(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kLeakyRelu, n.Input(0),
                 OptionsOf<schema::LeakyReluOptions>(n).alpha());
}

Value Elu(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kElu, n.Input(0), 1);
}

Value HardSwish(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kHardSwish, n.Input(0), 1.0 / 6, 0.5);
}

Value Gelu(Builder& b, NodeView& n) {
  return b.Apply(OptionsOf<schema::GeluOptions>(n).approximate()
                     ? UnaryKind::kGeluTanh
                     : UnaryKind::kGelu,
                 n.Input(0));
}

Value Prelu(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value negative = b.Apply(UnaryKind::kClamp, x, -kInfinity, 0);
  return b.Add(Relu(b, x), b.Mul(negative, n.Input(1)));
}

Value Square(Builder& b, NodeView& n) { return b.Mul(n.Input(0), n.Input(0)); }

Value InverseRoot(Builder& b, NodeView& n) {
  const Value root = b.Apply(UnaryKind::kSqrt, n.Input(0));
  return b.Div(b.ScalarLike(root, 1), root);
}

Value LogicalNot(Builder& b, NodeView& n) { return Not(b, n.Input(0)); }

template <BinaryKind kKind>
Value Binary(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(0), n.Input(1));
}

template <BinaryKind kKind>
Value Swapped(Builder& b, NodeView& n) {
  return b.Apply(kKind, n.Input(1), n.Input(0));
}

template <BinaryKind kKind, typename Options>
Value Activated(Builder& b, NodeView& n) {
  return Activate(b, Binary<kKind>(b, n),
                  OptionsOf<Options>(n).fused_activation_function());
}

Value NotEqual(Builder& b, NodeView& n) {
  return Not(b, Binary<BinaryKind::kEqual>(b, n));
}

Value SquaredDifference(Builder& b, NodeView& n) {
  const Value difference = Binary<BinaryKind::kSub>(b, n);
  return b.Mul(difference, difference);
}

Value FloorDivide(Builder& b, NodeView& n) {
  return FloorQuotient(b, n.Input(0), n.Input(1));
}

Value Sum(Builder& b, NodeView& n) {
  Value sum = n.Input(0);
  for (int i = 1; i < n.input_count(); ++i) sum = b.Add(sum, n.Input(i));
  return sum;
}

Value Xor(Builder& b, NodeView& n) {
  const Value both = Binary<BinaryKind::kBitAnd>(b, n);
  return b.Add(b.Sub(n.Input(0), both), b.Sub(n.Input(1), both));
}

Value RightShift(Builder& b, NodeView& n) {
  const Value x = b.Cast(n.Input(0), DType::kI64);
  return FloorQuotient(
      b, x, b.Apply(BinaryKind::kPow, b.ScalarLike(x, 2), n.Indices(1)));
}

Value Atan2(Builder& b, NodeView& n) {
  const Value y = n.Input(0);
  const Value x = n.Input(1);
  const Value zero = b.ScalarLike(x, 0);
  const Value angle =
      b.Select(Equal(b, y, zero), zero, b.Apply(UnaryKind::kAtan, b.Div(y, x)));
  const Value half_turn =
      b.Select(Less(b, y, zero), b.ScalarLike(x, -std::numbers::pi),
               b.ScalarLike(x, std::numbers::pi));
  return b.Select(Less(b, x, zero), b.Add(angle, half_turn), angle);
}

Value Select(Builder& b, NodeView& n) {
  return b.Select(n.Input(0), n.Input(1), n.Input(2));
}

// In the first version, a vector of conditions picks whole rows.
Value SelectRows(Builder& b, NodeView& n) {
  if (b.rank(n.Input(0)) != 1 || b.rank(n.Input(1)) < 2) return Select(b, n);
  return b.Select(AlongAxis(b, n.Input(0), n.Input(1), 0), n.Input(1),
                  n.Input(2));
}

// Rounds to a grid over the range, which is moved so that 0 lies on it.
Value FakeQuantize(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::FakeQuantOptions>(n);
  const float low = options.min();
  const float high = options.max();
  const int64_t bits = options.num_bits();
  if (!(low < high) || bits < 2 || bits > 16)
    return b.Fail(Invalid("expected a range, and 2 to 16 bits"));
  const float steps = (1 << bits) - (options.narrow_range() ? 2 : 1);
  const float step = (high - low) / steps;
  const float zero = std::round(std::clamp(-low / step, 0.F, steps));
  const Value levels = b.Apply(
      UnaryKind::kClamp, Scaled(b, n.Input(0), 1 / step), -zero, steps - zero);
  return Scaled(b, b.Apply(UnaryKind::kFloor, Shifted(b, levels, 0.5)), step);
}

Value Bucketize(Builder& b, NodeView& n) {
  const std::vector<float> bounds =
      ReadList<float>(b, OptionsOf<schema::BucketizeOptions>(n).boundaries());
  const Value passed =
      b.Apply(BinaryKind::kLessOrEqual,
              b.Constant(MakeTensor(DType::kF64, {std::ssize(bounds)}, bounds)),
              Unsqueeze(b, b.Cast(n.Input(0), DType::kF64), {-1}));
  return Squeeze(
      b, Reduce(b, ReduceKind::kSum, b.Cast(passed, DType::kI32), {-1}), {-1});
}

Value RealPart(Builder& /*b*/, NodeView& n) { return n.Parts(0).stored; }
Value ImaginaryPart(Builder& /*b*/, NodeView& n) {
  return n.Parts(0).imaginary;
}

Value Magnitude(Builder& b, NodeView& n) {
  const Binding z = n.Parts(0);
  return b.Apply(UnaryKind::kSqrt, b.Add(b.Mul(z.stored, z.stored),
                                         b.Mul(z.imaginary, z.imaginary)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ABS", Unary<UnaryKind::kAbs>},
    {"ADD", Activated<BinaryKind::kAdd, schema::AddOptions>},
    {"ADD_N", Sum},
    {"ATAN2", Atan2},
    {"BITCAST", Bitcast},
    {"BITWISE_XOR", Xor},
    {"BUCKETIZE", Bucketize},
    {"CAST", Cast},
    {"CEIL", Unary<UnaryKind::kCeil>},
    {"COMPLEX_ABS", Magnitude},
    {"COS", Unary<UnaryKind::kCos>},
    {"DENSIFY", Convert, Handling::kCopies},
    {"DEQUANTIZE", Convert},
    {"DIV", Activated<BinaryKind::kDiv, schema::DivOptions>},
    {"ELU", Elu},
    {"EQUAL", Binary<BinaryKind::kEqual>},
    {"EXP", Unary<UnaryKind::kExp>},
    {"FAKE_QUANT", FakeQuantize},
    {"FLOOR", Unary<UnaryKind::kFloor>},
    {"FLOOR_DIV", FloorDivide},
    {"FLOOR_MOD", Binary<BinaryKind::kMod>},
    {"FlexErf", Unary<UnaryKind::kErf>},
    {"GELU", Gelu},
    {"GREATER", Swapped<BinaryKind::kLess>},
    {"GREATER_EQUAL", Swapped<BinaryKind::kLessOrEqual>},
    {"HARD_SWISH", HardSwish},
    {"IMAG", ImaginaryPart},
    {"LEAKY_RELU", LeakyRelu},
    {"LESS", Binary<BinaryKind::kLess>},
    {"LESS_EQUAL", Binary<BinaryKind::kLessOrEqual>},
    {"LOG", Unary<UnaryKind::kLog>},
    {"LOGICAL_AND", Binary<BinaryKind::kMul>},
    {"LOGICAL_NOT", LogicalNot},
    {"LOGICAL_OR", Binary<BinaryKind::kAdd>},
    {"LOGISTIC", Unary<UnaryKind::kSigmoid>},
    {"MAXIMUM", Binary<BinaryKind::kMax>},
    {"MINIMUM", Binary<BinaryKind::kMin>},
    {"MUL", Activated<BinaryKind::kMul, schema::MulOptions>},
    {"NEG", Unary<UnaryKind::kNeg>},
    {"NOT_EQUAL", NotEqual},
    {"POW", Binary<BinaryKind::kPow>},
    {"PRELU", Prelu},
    {"QUANTIZE", Convert},
    {"REAL", RealPart},
    {"RELU", Rectifier<FusedActivation::RELU>},
    {"RELU6", Rectifier<FusedActivation::RELU6>},
    {"RELU_0_TO_1", UnitClamp},
    {"RELU_N1_TO_1", Rectifier<FusedActivation::RELU_N1_TO_1>},
    {"RIGHT_SHIFT", RightShift},
    {"ROUND", Unary<UnaryKind::kRound>},
    {"RSQRT", InverseRoot},
    {"SELECT", SelectRows, Handling::kJoins},
    {"SELECT_V2", Select, Handling::kJoins},
    {"SIGN", Unary<UnaryKind::kSign>},
    {"SIN", Unary<UnaryKind::kSin>},
    {"SQRT", Unary<UnaryKind::kSqrt>},
    {"SQUARE", Square},
    {"SQUARED_DIFFERENCE", SquaredDifference},
    {"SUB", Activated<BinaryKind::kSub, schema::SubOptions>},
    {"TANH", Rectifier<FusedActivation::TANH>},
});

}  // namespace

Value Activate(Builder& b, Value x, FusedActivation activation) {
  switch (activation) {
    case FusedActivation::NONE:
      return x;
    case FusedActivation::RELU:
      return Relu(b, x);
    case FusedActivation::RELU_N1_TO_1:
      return b.Apply(UnaryKind::kClamp, x, -1, 1);
    case FusedActivation::RELU6:
      return b.Apply(UnaryKind::kClamp, x, 0, 6);
    case FusedActivation::TANH:
      return b.Apply(UnaryKind::kTanh, x);
    default:
      return b.Fail(Unsupported("fused activation ",
                                static_cast<uint8_t>(activation),
                                " is not supported"));
  }
}

Value FloorQuotient(Builder& b, Value left, Value right) {
  if (IsFloat(b.dtype(left)))
    return b.Apply(UnaryKind::kFloor, b.Div(left, right));
  // Sizes are not negative, and the builder can follow a plain division.
  const auto is_size = [&](Value value) {
    const Dims known = b.KnownElements(value);
    return !known.empty() && std::ranges::all_of(known, [](const Dim& dim) {
      return dim.known() && dim.lowest() >= 0;
    });
  };
  if (is_size(left) && is_size(right)) return b.Div(left, right);
  return b.Div(b.Sub(left, b.Apply(BinaryKind::kMod, left, right)), right);
}

Operators ArithmeticOperators() { return kOperators; }

}  // namespace inferry::tflite_import
