// Reductions and running totals.

#include <array>
#include <limits>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/subgraph.h"
#include "engine/import/onnx/axes.h"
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

using Formula = Value (*)(Builder&, Value, const Shape&);

// Each axis becomes a kept one and a reduced one, of which one has size 1.
Value ReduceRunTimeAxes(Builder& b, NodeView& n, Formula formula) {
  n.Ignore({"noop_with_empty_axes"});  // They are not empty.
  const Value x = n.Input(0);
  const int rank = b.rank(x);
  const RunTimeAxes axes(b, n.Input(1), rank);
  const Value sizes = b.FromSizes(b.dims(x));
  const Value one = b.ScalarLike(sizes, 1);
  const Dims pairs =
      b.ToSizes(Concat(b,
                       {Unsqueeze(b, b.Select(axes.Flags(), one, sizes), {1}),
                        Unsqueeze(b, b.Select(axes.Flags(), sizes, one), {1})},
                       1));
  if (!n.ok()) return {};
  Shape reduced;
  Dims kept;
  for (int i = 0; i < rank; ++i) {
    kept.push_back(pairs[2 * i]);
    reduced.push_back(2 * i + 1);
  }
  const Value total =
      b.Cast(formula(b, b.Reshape(x, pairs), reduced), b.dtype(x));
  return b.Reshape(total,
                   n.Flag("keepdims", true) ? kept : axes.Without(b.dims(x)));
}

template <Formula kFormula>
Value Reduction(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (IsRunTimeList(b, n.OptionalInput(1)))
    return ReduceRunTimeAxes(b, n, kFormula);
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

Value RunningSum(Builder& b, Value x, int axis, bool exclusive) {
  x = b.Emit(op::CumulativeSum{axis}, {x});
  return exclusive ? PadAxis(b, x, axis, 1, -1) : x;
}

// Combines the elements along `axis` in turn, starting from `neutral`.
Value RunningTotal(Builder& b, Value x, int axis, bool exclusive,
                   double neutral, Value (*combine)(Builder&, Value, Value)) {
  Axes swap = ListedAxes(b, std::nullopt, b.rank(x), b.rank(x));
  if (!b.status().ok()) return {};
  std::swap(swap[0], swap[axis]);
  const Value rows = b.Transpose(x, swap);
  const Dims dims = b.dims(rows);
  LoopBuilder loop(b, b.dim(rows, 0));
  if (!b.status().ok()) return {};
  const Value before = loop.Carry(
      Expand(b, b.ScalarLike(rows, neutral), {dims.begin() + 1, dims.end()}));
  const Value after = combine(loop.body(), before, loop.Row(rows));
  const Value all = loop.Finish({after}, {exclusive ? before : after})[1];
  return b.Transpose(all, swap);
}

Value RunningProduct(Builder& b, Value x, int axis, bool exclusive) {
  const auto multiply = [](Builder& body, Value left, Value right) {
    return body.Mul(left, right);
  };
  return b.Cast(RunningTotal(b, Widened(b, x), axis, exclusive, 1, multiply),
                b.dtype(x));
}

// log(exp(x) + exp(y)). The difference of equal infinities would be NaN.
Value LogAddExp(Builder& b, Value x, Value y) {
  const Value high = b.Apply(BinaryKind::kMax, x, y);
  const Value gap = b.Select(Equal(b, x, y), b.ScalarLike(x, 0),
                             b.Sub(b.Apply(BinaryKind::kMin, x, y), high));
  return b.Add(high, b.Apply(UnaryKind::kSoftplus, gap));
}

Value LogCumSumExp(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, b.rank(x));
  return b.Cast(
      RunningTotal(b, b.Cast(x, DType::kF64), axis, false,
                   -std::numeric_limits<double>::infinity(), LogAddExp),
      b.dtype(x));
}

template <Value (*kRunning)(Builder&, Value, int, bool)>
Value Cumulative(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Dims dims = b.dims(x);
  Axes axes = {1};
  if (IsRunTimeList(b, n.Input(1))) {
    x = b.Reshape(x, RunTimeAxes(b, n.Input(1), b.rank(x)).Around(dims));
  } else {
    axes = ListedAxes(b, n.ConstantInput(1, "axis"), b.rank(x), 1);
  }
  if (!n.ok()) return {};
  const int axis = axes[0];
  const bool reversed = n.Flag("reverse");
  if (reversed) x = Reverse(b, x, axis);
  x = kRunning(b, x, axis, n.Flag("exclusive"));
  return b.Reshape(reversed ? Reverse(b, x, axis) : x, dims);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", ArgExtreme<true>},
    {"ArgMin", ArgExtreme<false>},
    {"CumProd", Cumulative<RunningProduct>},
    {"CumSum", Cumulative<RunningSum>},
    {"LogCumSumExp", LogCumSumExp},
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
