// Operators that make tensors from attributes and sizes.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"
#include "engine/tensor/convert.h"

namespace inferry::onnx_import {
namespace {

Value Constant(Builder& b, NodeView& n) {
  if (n.Has("value_float"))
    return b.Scalar(DType::kF32, n.Float("value_float", 0));
  if (n.Has("value_int"))
    return b.Reshape(b.FromSizes({n.Int("value_int")}), {});
  if (n.Has("value_ints")) return b.FromSizes(ToDims(n.Ints("value_ints")));
  if (n.Has("value_floats")) {
    const std::vector<float> values = n.Floats("value_floats");
    return b.Constant(MakeTensor(DType::kF32, {std::ssize(values)}, values));
  }
  // Finish refuses strings and sparse tensors by their attribute's name.
  return n.Has("value") ? b.Constant(n.TensorValue("value")) : Value{};
}

Value ConstantOfShape(Builder& b, NodeView& n) {
  const Value fill = n.Has("value")
                         ? b.Reshape(b.Constant(n.TensorValue("value")), {})
                         : b.Scalar(DType::kF32, 0);
  return Expand(b, fill, b.ToSizes(n.Input(0)));
}

Value ShapeOf(Builder& b, NodeView& n) {
  const Dims dims = b.dims(n.Input(0));
  const int64_t rank = std::ssize(dims);
  const auto bound = [rank](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(n.Int("start", 0));
  const int64_t end = std::max(start, bound(n.Int("end", rank)));
  return b.FromSizes({dims.begin() + start, dims.begin() + end});
}

Value Size(Builder& b, NodeView& n) {
  return b.Reshape(b.FromSizes({Product(b.dims(n.Input(0)))}), {});
}

Dim RangeLength(Builder& b, Value start, Value limit, Value delta) {
  const auto known = [&](Value value) {
    const Dims elements = b.KnownElements(value);
    return elements.empty() ? Dim::Unknown() : elements[0];
  };
  if (SingleConstant(b, delta) == 0.0)
    b.Fail(Invalid("the step must not be 0"));
  const Dim span = known(limit) - known(start);
  if (const Dim step = known(delta); span.known() && step.is_constant()) {
    return step.value() > 0 ? CeilDiv(span, step) : CeilDiv(0 - span, 0 - step);
  }
  const Value steps = b.Div(b.Cast(b.Sub(limit, start), DType::kF64),
                            b.Cast(delta, DType::kF64));
  const Dims length = b.ToSizes(b.Apply(UnaryKind::kCeil, steps));
  return length.empty() ? 0 : length[0];
}

Value Range(Builder& b, NodeView& n) {
  n.Require("stash_type", 1);
  const Value start = Widened(b, n.ScalarInput(0));
  const Value limit = Widened(b, n.ScalarInput(1));
  const Value delta = Widened(b, n.ScalarInput(2));
  const Dim length = RangeLength(b, start, limit, delta);
  Value values = b.Cast(b.Emit(op::Iota{Max(length, 0)}, {}), b.dtype(start));
  if (SingleConstant(b, delta) != 1.0) values = b.Mul(values, delta);
  if (SingleConstant(b, start) != 0.0) values = b.Add(values, start);
  return b.Cast(values, b.dtype(n.Input(0)));
}

Value EyeLike(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(b, x, 2, 2)) return {};
  const Value diagonal =
      b.Add(Positions(b, b.dim(x, 0), 0, 2), b.FromSizes({n.Int("k", 0)}));
  return b.Cast(Equal(b, diagonal, Positions(b, b.dim(x, 1), 1, 2)),
                n.TypeCode("dtype", b.dtype(x)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Constant", Constant},
    {"ConstantOfShape", ConstantOfShape},
    {"EyeLike", EyeLike},
    {"Range", Range},
    {"Shape", ShapeOf},
    {"Size", Size},
});

}  // namespace

Operators GeneratorOperators() { return kOperators; }

}  // namespace inferry::onnx_import
