// Reductions and running totals.

#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/import/onnx/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

template <ReduceKind kKind>
Value Plain(Builder& b, Value x, const Shape& axes) {
  return Reduce(b, kKind, x, axes);
}

Value Sum(Builder& b, Value x, const Shape& axes) {
  return Reduce(b, ReduceKind::kSum, x, axes);
}

Value AsFloats(Builder& b, Value x) {
  return IsFloat(b.dtype(x)) ? Widened(b, x) : b.Cast(x, DType::kF64);
}

Value SumOfSquares(Builder& b, Value x, const Shape& axes) {
  return Sum(b, b.Mul(x, x), axes);
}

Value L1(Builder& b, Value x, const Shape& axes) {
  return Sum(b, b.Apply(UnaryKind::kAbs, x), axes);
}

Value L2(Builder& b, Value x, const Shape& axes) {
  return b.Apply(UnaryKind::kSqrt, SumOfSquares(b, AsFloats(b, x), axes));
}

Value LogSum(Builder& b, Value x, const Shape& axes) {
  return b.Apply(UnaryKind::kLog, Sum(b, AsFloats(b, x), axes));
}

Value LogSumExp(Builder& b, Value x, const Shape& axes) {
  x = AsFloats(b, x);
  const Value zero = b.ScalarLike(x, 0);
  const Value largest = Reduce(b, ReduceKind::kMax, x, axes);
  // Taking away an infinite maximum would give NaN.
  const Value offset =
      b.Select(Equal(b, b.Sub(largest, largest), zero), largest, zero);
  return b.Add(LogSum(b, b.Apply(UnaryKind::kExp, b.Sub(x, offset)), axes),
               offset);
}

template <Value (*kFormula)(Builder&, Value, const Shape&)>
Value Reduction(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Shape axes = n.IntsOrConstantInput("axes", 1).value_or(Shape());
  if (!n.Flag("noop_with_empty_axes") && axes.empty())
    axes = AxisRange(0, b.rank(x));
  const Value total = b.Cast(kFormula(b, x, axes), b.dtype(x));
  return n.Flag("keepdims", true) ? total : Squeeze(b, total, axes);
}

template <bool kLargest>
Value ArgExtreme(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, b.rank(x));
  const Value index =
      n.Flag("select_last_index")
          ? b.Sub(b.FromSizes({b.dim(x, axis) - 1}),
                  IndexOfExtreme(b, Reverse(b, x, axis), axis, kLargest))
          : IndexOfExtreme(b, x, axis, kLargest);
  return n.Flag("keepdims", true) ? index : Squeeze(b, index, {axis});
}

Value CumSum(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Axes axes =
      ListedAxes(b, n.ConstantInput(1, "axis").value_or(Shape()), b.rank(x), 1);
  if (!n.ok()) return {};
  const int axis = axes[0];
  const bool reversed = n.Flag("reverse");
  if (reversed) x = Reverse(b, x, axis);
  x = b.Emit(op::CumulativeSum{axis}, {x});
  if (n.Flag("exclusive")) x = PadAxis(b, x, axis, 1, -1);
  return reversed ? Reverse(b, x, axis) : x;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", ArgExtreme<true>},
    {"ArgMin", ArgExtreme<false>},
    {"CumSum", CumSum},
    {"ReduceL1", Reduction<L1>},
    {"ReduceL2", Reduction<L2>},
    {"ReduceLogSum", Reduction<LogSum>},
    {"ReduceLogSumExp", Reduction<LogSumExp>},
    {"ReduceMax", Reduction<Plain<ReduceKind::kMax>>},
    {"ReduceMean", Reduction<Plain<ReduceKind::kMean>>},
    {"ReduceMin", Reduction<Plain<ReduceKind::kMin>>},
    {"ReduceProd", Reduction<Plain<ReduceKind::kProduct>>},
    {"ReduceSum", Reduction<Sum>},
    {"ReduceSumSquare", Reduction<SumOfSquares>},
});

}  // namespace

Operators ReductionOperators() { return kOperators; }

}  // namespace inferry::onnx_import
