// Activations that take attributes or several core operations.

#include <array>
#include <limits>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

Value Rectifier(Builder& b, NodeView& n) { return Relu(b, n.Input(0)); }

Value LeakyRelu(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kLeakyRelu, n.Input(0), n.Float("alpha", 0.01F));
}

Value PRelu(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value slope = n.Input(1);
  if (const std::optional<double> single = SingleConstant(b, slope);
      single && IsFloat(b.dtype(x))) {
    return b.Apply(UnaryKind::kLeakyRelu, x, *single);
  }
  const Value negative = b.Apply(UnaryKind::kClamp, x,
                                 -std::numeric_limits<double>::infinity(), 0);
  return b.Add(Relu(b, x), b.Mul(negative, slope));
}

Value Elu(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kElu, n.Input(0), n.Float("alpha", 1));
}

Value Selu(Builder& b, NodeView& n) {
  const Value elu =
      b.Apply(UnaryKind::kElu, n.Input(0), n.Float("alpha", 1.67326319F));
  return Scaled(b, elu, n.Float("gamma", 1.05070102F));
}

Value Celu(Builder& b, NodeView& n) {
  const Value x = Widened(b, n.Input(0));
  const double alpha = n.Float("alpha", 1);
  const Value curve =
      Shifted(b, b.Apply(UnaryKind::kExp, Scaled(b, x, 1 / alpha)), -1);
  const Value y =
      alpha > 0
          ? Scaled(b, b.Apply(UnaryKind::kElu, Scaled(b, x, 1 / alpha), 1),
                   alpha)
          : b.Select(Less(b, x, b.ScalarLike(x, 0)), Scaled(b, curve, alpha),
                     x);
  return b.Cast(y, b.dtype(n.Input(0)));
}

Value HardSigmoid(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kHardSigmoid, n.Input(0), n.Float("alpha", 0.2F),
                 n.Float("beta", 0.5F));
}

Value HardSwish(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kHardSwish, n.Input(0), 1.0 / 6, 0.5);
}

Value Swish(Builder& b, NodeView& n, Value x) {
  const double alpha = n.Float("alpha", 1);
  if (alpha == 1) return b.Apply(UnaryKind::kSilu, x);
  return b.Mul(x, b.Apply(UnaryKind::kSigmoid, Scaled(b, x, alpha)));
}

Value Mish(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Mul(x, b.Apply(UnaryKind::kTanh, b.Apply(UnaryKind::kSoftplus, x)));
}

Value Gelu(Builder& b, NodeView& n, Value x) {
  return b.Apply(
      n.Choice<UnaryKind>("approximate", {{"none", UnaryKind::kGelu},
                                          {"tanh", UnaryKind::kGeluTanh}}),
      x);
}

using Activation = Value (*)(Builder&, NodeView&, Value);

template <Activation kActivation>
Value Plain(Builder& b, NodeView& n) {
  return kActivation(b, n, n.Input(0));
}

// The activation of input 0 times input 1, which does not broadcast.
template <Activation kActivation>
Value Gated(Builder& b, NodeView& n) {
  const Value gate = n.Input(0);
  const Value linear = n.Input(1);
  for (int axis = 0; axis < b.rank(gate); ++axis) {
    const Dim excess = b.dim(linear, axis) - b.dim(gate, axis);
    if (b.rank(linear) != b.rank(gate) || (excess.is_constant() && excess != 0))
      return b.Fail(Invalid("expected inputs of one shape, not ",
                            ToString(b.type(gate)), " and ",
                            ToString(b.type(linear))));
  }
  // The reshape checks the open sizes.
  const Value y = b.Mul(kActivation(b, n, Widened(b, gate)),
                        Widened(b, b.Reshape(linear, b.dims(gate))));
  return b.Cast(y, b.dtype(gate));
}

Value Softsign(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Div(x, Shifted(b, b.Apply(UnaryKind::kAbs, x), 1));
}

Value ThresholdedRelu(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Select(Less(b, b.ScalarLike(x, n.Float("alpha", 1)), x), x,
                  b.ScalarLike(x, 0));
}

Value Shrink(Builder& b, NodeView& n) {
  const DType dtype = b.dtype(n.Input(0));
  const Value x = b.Cast(n.Input(0), IsFloat(dtype) ? dtype : DType::kF64);
  const double limit = n.Float("lambd", 0.5F);
  const double bias = n.Float("bias", 0);
  const Value high = b.Select(Less(b, b.ScalarLike(x, limit), x),
                              Shifted(b, x, -bias), b.ScalarLike(x, 0));
  return b.Cast(
      b.Select(Less(b, x, b.ScalarLike(x, -limit)), Shifted(b, x, bias), high),
      dtype);
}

Value SoftmaxOf(Builder& b, Value x, int axis) {
  return b.Emit(op::Softmax{axis}, {x});
}

Value LogSoftmaxOf(Builder& b, Value x, int axis) {
  return b.Emit(op::Softmax{axis, true}, {x});
}

Value HardmaxOf(Builder& b, Value x, int axis) {
  const Value positions = Positions(b, b.dim(x, axis), axis, b.rank(x));
  return b.Cast(Equal(b, positions, IndexOfExtreme(b, x, axis, true)),
                b.dtype(x));
}

// Before opset 13, these took all axes from `axis` on as one.
template <Value (*kFunction)(Builder&, Value, int)>
Value OverAxis(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const bool flattens = n.opset() < 13;
  const int axis =
      n.Axis("axis", flattens && b.rank(x) > 1 ? 1 : -1, b.rank(x));
  if (!n.ok()) return {};
  if (!flattens) return kFunction(b, x, axis);
  return b.Reshape(kFunction(b, FlattenFrom(b, x, axis), axis), b.dims(x));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Celu", Celu},
    {"Elu", Elu},
    {"GeGLU", Gated<Gelu>},
    {"Gelu", Plain<Gelu>},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", HardSwish},
    {"Hardmax", OverAxis<HardmaxOf>},
    {"LeakyRelu", LeakyRelu},
    {"LogSoftmax", OverAxis<LogSoftmaxOf>},
    {"Mish", Mish},
    {"PRelu", PRelu},
    {"Relu", Rectifier},
    {"Selu", Selu},
    {"Shrink", Shrink},
    {"Softmax", OverAxis<SoftmaxOf>},
    {"Softsign", Softsign},
    {"SwiGLU", Gated<Swish>},
    {"Swish", Plain<Swish>},
    {"ThresholdedRelu", ThresholdedRelu},
});

}  // namespace

Operators ActivationOperators() { return kOperators; }

}  // namespace inferry::onnx_import
