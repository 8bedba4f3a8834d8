// Quantised operators. Their integer products are taken in f64, which holds
// them exactly.

#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

// A scale or a zero point, shaped to broadcast against `x`.
Value Parameter(Builder& b, NodeView& n, Value parameter, Value x) {
  const int64_t axis = n.Int("axis", 1);
  const int64_t block = n.Int("block_size", 0);
  if (Product(b.dims(parameter)) == 1) return b.Reshape(parameter, {});
  if (block <= 0) return AlongAxis(b, parameter, x, axis);
  return Gather(b, parameter,
                b.Div(Positions(b, b.dim(x, axis), 0, 1), b.FromSizes({block})),
                axis);
}

// Rounds `steps`, adds `zero` if it is valid, and saturates.
Value Quantized(Builder& b, Value steps, Value zero, DType dtype) {
  if (!IsInteger(dtype))
    return b.Fail(
        Unsupported("quantising to ", NameOf(dtype), " is not supported"));
  steps = b.Apply(UnaryKind::kRound, Widened(b, steps));
  if (zero.valid()) steps = b.Add(steps, b.Cast(zero, b.dtype(steps)));
  return b.Cast(steps, dtype);
}

Value QuantizeLinear(Builder& b, NodeView& n) {
  n.Ignore({"saturate"});  // For 8-bit floats.
  const Value x = n.Input(0);
  const Value scale = Parameter(b, n, n.Input(1), x);
  Value zero = n.OptionalInput(2);
  if (zero.valid()) zero = Parameter(b, n, zero, x);
  // For both attributes, 0 leaves the choice to the inputs.
  const auto type = [&](const char* name, DType otherwise) {
    return n.Int(name, 0) == 0 ? otherwise : n.TypeCode(name, otherwise);
  };
  const DType precision =
      type("precision", IsFloat(b.dtype(scale)) ? b.dtype(scale) : DType::kF64);
  const Value steps = b.Div(b.Cast(x, precision), b.Cast(scale, precision));
  return Quantized(
      b, steps, zero,
      type("output_dtype", zero.valid() ? b.dtype(zero) : DType::kU8));
}

Value DequantizeLinear(Builder& b, NodeView& n) {
  Value x = b.Cast(n.Input(0), DType::kF32);
  const Value scale = Parameter(b, n, n.Input(1), x);
  if (const Value zero = n.OptionalInput(2); zero.valid())
    x = b.Sub(x, b.Cast(Parameter(b, n, zero, x), DType::kF32));
  return b.Cast(b.Mul(x, b.Cast(scale, DType::kF32)),
                n.Int("output_dtype", 0) == 0
                    ? b.dtype(scale)
                    : n.TypeCode("output_dtype", DType::kF32));
}

Value DynamicQuantizeLinear(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value zero = b.ScalarLike(x, 0);
  const auto extreme = [&](ReduceKind kind) {
    return b.Reshape(Reduce(b, kind, x, AxisRange(0, b.rank(x))), {});
  };
  const Value low = b.Apply(BinaryKind::kMin, extreme(ReduceKind::kMin), zero);
  const Value span = b.Sub(Relu(b, extreme(ReduceKind::kMax)), low);
  const Value scale = b.Select(Equal(b, span, zero), b.ScalarLike(x, 1),
                               b.Div(span, b.ScalarLike(x, 255)));
  const Value point =
      Quantized(b, b.Sub(zero, b.Div(low, scale)), {}, DType::kU8);
  n.SetOutput(1, scale);
  n.SetOutput(2, point);
  return Quantized(b, b.Div(x, scale), point, DType::kU8);
}

// A vector goes along `axis` of `x`; any other parameter broadcasts as it is.
Value Along(Builder& b, Value parameter, Value x, int64_t axis) {
  if (Product(b.dims(parameter)) == 1) return b.Reshape(parameter, {});
  return b.rank(parameter) == 1 ? AlongAxis(b, parameter, x, axis) : parameter;
}

// Input `index` less the zero point in input `zero`.
Value Steps(Builder& b, NodeView& n, int index, int zero, int64_t axis) {
  const Value x = b.Cast(n.Input(index), DType::kF64);
  if (!n.OptionalInput(zero).valid()) return x;
  return b.Sub(x, b.Cast(Along(b, n.Input(zero), x, axis), DType::kF64));
}

// For QLinear operators: `sums` by their scales, into the output's steps.
Value Requantized(Builder& b, NodeView& n, Value sums, int64_t first_axis,
                  int64_t second_axis) {
  const Value scale = b.Div(b.Mul(Along(b, n.Input(1), sums, first_axis),
                                  Along(b, n.Input(4), sums, second_axis)),
                            Along(b, n.Input(6), sums, first_axis));
  return Quantized(b, b.Mul(sums, b.Cast(scale, DType::kF64)),
                   Along(b, n.Input(7), sums, first_axis), b.dtype(n.Input(7)));
}

Value MatMulInteger(Builder& b, NodeView& n) {
  return b.Cast(MatMul(b, Steps(b, n, 0, 2, -2), Steps(b, n, 1, 3, -1)),
                DType::kI32);
}

Value QLinearMatMul(Builder& b, NodeView& n) {
  return Requantized(
      b, n, MatMul(b, Steps(b, n, 0, 2, -2), Steps(b, n, 3, 5, -1)), -2, -1);
}

Value ConvInteger(Builder& b, NodeView& n) {
  return b.Cast(
      ConvolveAsStated(b, n, Steps(b, n, 0, 2, 1), Steps(b, n, 1, 3, 0), {}),
      DType::kI32);
}

Value QLinearConv(Builder& b, NodeView& n) {
  const Value bias =
      n.OptionalInput(8).valid() ? b.Cast(n.Input(8), DType::kF64) : Value{};
  return Requantized(
      b, n,
      ConvolveAsStated(b, n, Steps(b, n, 0, 2, 1), Steps(b, n, 3, 5, 0), bias),
      1, 1);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", ConvInteger},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear},
});

}  // namespace

Operators QuantizedOperators() { return kOperators; }

}  // namespace inferry::onnx_import
