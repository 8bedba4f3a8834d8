// Losses, which evaluation graphs keep.

#include <array>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

enum class Total : uint8_t { kMean, kSum, kNone };

// `logs` is [N, classes, ...].
Value LossOf(Builder& b, NodeView& n, Value logs) {
  const Value labels = b.Cast(n.Input(1), DType::kI64);
  const Value zero = b.ScalarLike(logs, 0);
  const Value ignored =
      n.Has("ignore_index")
          ? Equal(b, labels,
                  b.Reshape(b.FromSizes({n.Int("ignore_index")}), {}))
          : Expand(b, b.Scalar(DType::kBool, 0), b.dims(labels));
  const Value classes = b.Select(ignored, b.ScalarLike(labels, 0), labels);
  const Value picked = Squeeze(
      b, b.Emit(op::GatherElements{1}, {logs, Unsqueeze(b, classes, {1})}),
      {1});
  const Value weights = b.Select(
      ignored, zero,
      n.OptionalInput(2).valid() ? Gather(b, Widened(b, n.Input(2)), classes, 0)
                                 : b.ScalarLike(logs, 1));
  Value loss =
      b.Select(ignored, zero, b.Mul(b.Apply(UnaryKind::kNeg, picked), weights));
  const auto sum = [&](Value x) {
    return b.Reshape(Reduce(b, ReduceKind::kSum, x, AxisRange(0, b.rank(x))),
                     {});
  };
  const auto total = n.Choice<Total>(
      "reduction",
      {{"mean", Total::kMean}, {"sum", Total::kSum}, {"none", Total::kNone}});
  if (total != Total::kNone) loss = sum(loss);
  if (total == Total::kMean) loss = b.Div(loss, sum(weights));
  return b.Cast(loss, b.dtype(n.Input(0)));
}

Value NegativeLogLikelihood(Builder& b, NodeView& n) {
  return LossOf(b, n, Widened(b, n.Input(0)));
}

Value SoftmaxCrossEntropy(Builder& b, NodeView& n) {
  const Value logs = b.Emit(op::Softmax{1, true}, {Widened(b, n.Input(0))});
  n.SetOutput(1, b.Cast(logs, b.dtype(n.Input(0))));
  return LossOf(b, n, logs);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", NegativeLogLikelihood},
    {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropy},
});

}  // namespace

Operators LossOperators() { return kOperators; }

}  // namespace inferry::onnx_import
