// Loss heads, which at inference give their prediction and read no label, and
// the CTC loss, which does read its labels.

#include <array>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/subgraph.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// Stands for the logarithm of 0, and keeps differences free of NaN.
constexpr double kImpossible = -1e30;

void IgnoreGradientSettings(NodeView& n) {
  n.Ignore({"grad_scale", "ignore_label", "margin", "momentum", "normalization",
            "out_grad", "penalty", "regularization_coefficient", "smooth_alpha",
            "sparseness_target", "use_ignore", "use_linear", "valid_thresh"});
}

Value PassOn(Builder& /*b*/, NodeView& n) {
  IgnoreGradientSettings(n);
  return n.Input(0);
}

Value LogisticOutput(Builder& b, NodeView& n) {
  return b.Apply(UnaryKind::kSigmoid, PassOn(b, n));
}

Value SoftmaxOutput(Builder& b, NodeView& n) {
  const Value x = PassOn(b, n);
  const bool last_axis = n.Flag("preserve_shape");
  if (n.Flag("multi_output")) return Softmax(b, x, 1);
  if (last_axis) return Softmax(b, x, -1);
  return b.Reshape(Softmax(b, FlattenFrom(b, x, 1), 1), b.dims(x));
}

Value LogSumExp(Builder& b, Value x, int axis) {
  const Value largest = Reduce(b, ReduceKind::kMax, x, {axis});
  const Value sum = Reduce(b, ReduceKind::kSum,
                           b.Apply(UnaryKind::kExp, b.Sub(x, largest)), {axis});
  return Squeeze(b, b.Add(largest, b.Apply(UnaryKind::kLog, sum)), {axis});
}

Value OnlyWhere(Builder& b, Value condition, Value x) {
  return b.Select(condition, x, b.ScalarLike(x, kImpossible));
}

// x[N, states] moved `places` states on.
Value Delayed(Builder& b, Value x, int64_t places, double fill) {
  return SliceAxis(b, PadWith(b, x, {0, places}, {0, 0}, fill), 1, 0,
                   b.dim(x, 1));
}

// labels[N, L] with a blank before each and after the last.
Value WithBlanks(Builder& b, Value labels, Value blank) {
  const Dim rows = b.dim(labels, 0);
  const Value column = Unsqueeze(b, labels, {2});
  const Value pairs = Concat(b, {Expand(b, blank, b.dims(column)), column}, 2);
  return Concat(b, {FlattenFrom(b, pairs, 1), Expand(b, blank, {rows, 1})}, 1);
}

// The forward algorithm: the log probability [N, states] of ending in each of
// `states`, given scores[T, N, classes] and each row's number of steps[N, 1].
Value EndingChances(Builder& b, Value scores, Value states, Value steps) {
  const Dims dims = {b.dim(scores, 0), b.dim(states, 0), b.dim(states, 1)};
  const Value emissions =
      b.Emit(op::GatherElements{2},
             {b.Emit(op::Softmax{2, true}, {scores}), Expand(b, states, dims)});
  const Value may_skip = Not(b, Equal(b, states, Delayed(b, states, 2, -1)));
  const Value start = OnlyWhere(b, Not(b, Positions(b, dims[2], 1, 2)),
                                Filled(b, DType::kF64, b.dims(states), 0));

  LoopBuilder loop(b, dims[0]);
  Builder& body = loop.body();
  const Value before = loop.Carry(start);
  Values ways = {before, Delayed(body, before, 1, kImpossible),
                 OnlyWhere(body, loop.Capture(may_skip),
                           Delayed(body, before, 2, kImpossible))};
  for (Value& way : ways) way = Unsqueeze(body, way, {0});
  const Value after =
      body.Add(LogSumExp(body, Concat(body, ways, 0), 0), loop.Row(emissions));
  const Value active = Less(body, loop.iteration(), loop.Capture(steps));
  return loop.Finish({body.Select(active, after, before)})[0];
}

// How many labels of each row come before the first `padding`.
Value LabelCounts(Builder& b, Value labels, int64_t padding) {
  const Value is_padding = Equal(b, labels, b.ScalarLike(labels, padding));
  const Value seen =
      b.Emit(op::CumulativeSum{1}, {b.Cast(is_padding, DType::kI64)});
  return Reduce(b, ReduceKind::kSum, b.Cast(Not(b, seen), DType::kI64), {1});
}

Value CtcLoss(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value labels = b.Cast(n.Input(1), DType::kI64);
  if (!CheckRank(b, x, 3, 3) || !CheckRank(b, labels, 2, 2)) return {};
  const bool blank_last =
      n.Choice<bool>("blank_label", {{"first", false}, {"last", true}});
  int next_input = 2;
  const auto lengths = [&] {
    return b.Reshape(b.Cast(n.Input(next_input++), DType::kI64),
                     {b.dim(x, 1), 1});
  };
  const Value steps =
      n.Flag("use_data_lengths") ? lengths() : SizeScalar(b, b.dim(x, 0));
  const Value counts = n.Flag("use_label_lengths")
                           ? lengths()
                           : LabelCounts(b, labels, blank_last ? -1 : 0);

  const Dim classes = b.dim(x, 2);
  const Value states = WithBlanks(b, ClippedIndices(b, labels, classes),
                                  SizeScalar(b, blank_last ? classes - 1 : 0));
  const Value chances = EndingChances(b, b.Cast(x, DType::kF64), states, steps);
  // A path ends on the last label or the blank after it.
  const Value short_of_end =
      b.Sub(Scaled(b, counts, 2), Positions(b, b.dim(states, 1), 1, 2));
  const Value ends =
      b.Add(Not(b, short_of_end), Not(b, Shifted(b, short_of_end, -1)));
  const Value total = LogSumExp(b, OnlyWhere(b, ends, chances), 1);
  // Labels too many for the steps cost nothing.
  const Value possible = Less(b, b.ScalarLike(total, kImpossible / 2), total);
  return b.Cast(b.Select(possible, b.Apply(UnaryKind::kNeg, total),
                         b.ScalarLike(total, 0)),
                b.dtype(x));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlockGrad stop_gradient", PassOn},
    {"CTCLoss ctc_loss _contrib_CTCLoss _contrib_ctc_loss", CtcLoss},
    {"IdentityAttachKLSparseReg", PassOn, 1},
    {"LinearRegressionOutput", PassOn, 1},
    {"LogisticRegressionOutput", LogisticOutput, 1},
    {"MAERegressionOutput", PassOn, 1},
    {"MakeLoss make_loss", PassOn},
    {"SVMOutput", PassOn, 1},
    {"SoftmaxOutput Softmax", SoftmaxOutput, 1},
});

}  // namespace

Operators LossOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
