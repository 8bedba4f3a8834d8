// Normalisations.

#include <array>

#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// Inference always uses the moving statistics.
Value BatchNormalization(Builder& b, NodeView& n) {
  n.Ignore({"momentum", "use_global_stats", "key", "ndev"});
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 1, b.rank(x));
  const BatchNormWeights weights = {
      n.Flag("fix_gamma", true) ? b.ScalarLike(x, 1) : n.Input(1), n.Input(2),
      n.Input(3), n.Input(4), n.Float("eps", 1e-3)};
  CheckSize(b, "the number of channels", b.dim(x, axis),
            Product(b.dims(weights.mean)));
  if (n.Flag("output_mean_var")) {
    n.SetOutput(1, weights.mean);
    // Despite its name, that output is the inverse of the deviation.
    n.SetOutput(2, b.Apply(BinaryKind::kPow,
                           Shifted(b, weights.variance, weights.epsilon),
                           b.ScalarLike(weights.variance, -0.5)));
  }
  return BatchNorm(b, x, axis, weights);
}

// Outputs 1 and 2, if they are asked for.
void SetStatistics(Builder& b, NodeView& n, Value x, const Shape& axes,
                   double epsilon, bool keep_axes) {
  if (!n.Flag("output_mean_var")) return;
  const Shape dropped = keep_axes ? Shape() : axes;
  const Value deviation = RootMeanSquare(b, Centred(b, x, axes), axes, epsilon);
  n.SetOutput(1, Squeeze(b, Reduce(b, ReduceKind::kMean, x, axes), dropped));
  n.SetOutput(2, Squeeze(b, deviation, dropped));
}

Value LayerNormalization(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", -1, b.rank(x));
  const double epsilon = n.Float("eps", 1e-5);
  SetStatistics(b, n, x, {axis}, epsilon, true);
  const Value y =
      LayerNorm(b, SwapAxes(b, x, axis, -1), n.Input(1), n.Input(2), epsilon);
  return SwapAxes(b, y, axis, -1);
}

// Inputs 1 and 2 as a scale and a shift along axis 1.
Value ScaledAndShifted(Builder& b, NodeView& n, Value x) {
  return b.Add(b.Mul(x, AlongAxis(b, n.Input(1), x, 1)),
               AlongAxis(b, n.Input(2), x, 1));
}

// It has one scale and shift for each group.
Value GroupNormalization(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim groups = PositiveInt(n, "num_groups", 1);
  const double epsilon = n.Float("eps", 1e-5);
  if (!CheckRank(b, x, 3)) return {};
  Dims dims = b.dims(x);
  dims[1] = FloorDiv(dims[1], groups);
  dims.insert(dims.begin() + 1, groups);
  const Value grouped = b.Reshape(x, dims);
  SetStatistics(b, n, grouped, AxisRange(2, b.rank(grouped)), epsilon, false);
  return b.Reshape(ScaledAndShifted(b, n, Standardized(b, grouped, 2, epsilon)),
                   b.dims(x));
}

Value InstanceNormalization(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(b, x, 3)) return {};
  return ScaledAndShifted(b, n, Standardized(b, x, 2, n.Float("eps", 1e-3)));
}

Value L2Normalization(Builder& b, NodeView& n) {
  const Value x = Widened(b, n.Input(0));
  const Shape axes =
      n.Choice<Shape>("mode", {{"instance", AxisRange(1, b.rank(x))},
                               {"channel", {1}},
                               {"spatial", AxisRange(2, b.rank(x))}});
  const Value sum = Reduce(b, ReduceKind::kSum, b.Mul(x, x), axes);
  const Value norm =
      b.Apply(UnaryKind::kSqrt, Shifted(b, sum, n.Float("eps", 1e-10)));
  return b.Cast(b.Div(x, norm), b.dtype(n.Input(0)));
}

Value Lrn(Builder& b, NodeView& n) {
  const int64_t size = PositiveInt(n, "nsize");
  if (size % 2 == 0) return n.Refuse("nsize", "an odd number");
  return LocalResponseNorm(b, n.Input(0), size, n.Float("alpha", 1e-4),
                           n.Float("beta", 0.75), n.Float("knorm", 2));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNorm BatchNorm_v1", BatchNormalization},
    {"GroupNorm", GroupNormalization},
    {"InstanceNorm", InstanceNormalization},
    {"L2Normalization", L2Normalization},
    {"LRN", Lrn},
    {"LayerNorm", LayerNormalization},
    {"_contrib_SyncBatchNorm", BatchNormalization},
});

}  // namespace

Operators NormalizationOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
