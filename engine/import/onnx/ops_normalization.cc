// Normalisations. Their statistics are worked out in f32 or wider, whatever
// stash_type asks for.

#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

double Epsilon(NodeView& n) { return n.Float("epsilon", 1e-5F); }

Value MeanOf(Builder& b, Value x, const Shape& axes) {
  return Reduce(b, ReduceKind::kMean, x, axes);
}

// Inputs 1 and 2 as a scale and a shift along axis 1.
Value ScaledByChannel(Builder& b, NodeView& n, Value x) {
  return b.Add(b.Mul(x, AlongAxis(b, n.Input(1), x, 1)),
               AlongAxis(b, n.Input(2), x, 1));
}

// By the statistics of the batch, which also update the running ones.
Value NormalizedByBatch(Builder& b, NodeView& n) {
  const Value x = Widened(b, n.Input(0));
  if (!CheckRank(b, x, 2)) return {};
  Shape axes = AxisRange(1, b.rank(x));
  axes[0] = 0;
  const Value centred = Centred(b, x, axes);
  const Values statistics = {
      FlattenFrom(b, MeanOf(b, x, axes), 0),
      FlattenFrom(b, MeanOf(b, b.Mul(centred, centred), axes), 0)};
  const double momentum = n.Float("momentum", 0.9F);
  for (int i = 0; i < 2; ++i) {
    const Value running = n.Input(3 + i);
    const Value latest = b.Cast(statistics[i], b.dtype(running));
    n.SetOutput(1 + i, b.Add(Scaled(b, running, momentum),
                             Scaled(b, latest, 1 - momentum)));
  }
  const Value unit =
      b.Div(centred, RootMeanSquare(b, centred, axes, Epsilon(n)));
  return ScaledByChannel(b, n, b.Cast(unit, b.dtype(n.Input(0))));
}

Value BatchNormalization(Builder& b, NodeView& n) {
  if (n.Flag("training_mode")) return NormalizedByBatch(b, n);
  n.Ignore({"momentum"});
  if (n.output_count() > 1)
    return b.Fail(Unsupported("training outputs are not supported"));
  const Value x = n.Input(0);
  // With spatial=0, each element of a row may have statistics of its own.
  const bool by_element = !n.Flag("spatial", true) && b.rank(n.Input(1)) > 1;
  const Value rows = by_element ? FlattenFrom(b, x, 1) : x;
  const BatchNormWeights weights = {n.Input(1), n.Input(2), n.Input(3),
                                    n.Input(4), Epsilon(n)};
  return b.Reshape(BatchNorm(b, rows, b.rank(x) > 1 ? 1 : 0, weights),
                   b.dims(x));
}

Value InstanceNormalization(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(b, x, 3)) return {};
  return ScaledByChannel(b, n, Standardized(b, x, 2, Epsilon(n)));
}

Value GroupNormalization(Builder& b, NodeView& n) {
  n.Ignore({"stash_type"});
  const Value x = n.Input(0);
  const Dim groups = n.Int("num_groups");
  if (!CheckRank(b, x, 2)) return {};
  Dims dims = b.dims(x);
  dims[1] = FloorDiv(dims[1], groups);
  dims.insert(dims.begin() + 1, groups);
  const Value grouped = Standardized(b, b.Reshape(x, dims), 2, Epsilon(n));
  // Before opset 21, there was one scale for each group.
  return n.opset() < 21 ? b.Reshape(ScaledByChannel(b, n, grouped), b.dims(x))
                        : ScaledByChannel(b, n, b.Reshape(grouped, b.dims(x)));
}

Value LayerNormalization(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", -1, b.rank(x));
  const double epsilon = Epsilon(n);
  const DType stash = n.TypeCode("stash_type", DType::kF32);
  const Value scale = n.Input(1);
  const Value shift =
      n.OptionalInput(2).valid() ? n.Input(2) : b.ScalarLike(x, 0);
  if (!n.ok()) return {};
  const Shape axes = AxisRange(axis, b.rank(x));
  if (n.output_count() > 1) {
    const Value wide = Widened(b, x);
    const Value spread =
        RootMeanSquare(b, Centred(b, wide, axes), axes, epsilon);
    n.SetOutput(1, b.Cast(MeanOf(b, wide, axes), stash));
    n.SetOutput(2, b.Cast(b.Div(b.ScalarLike(wide, 1), spread), stash));
  }
  if (b.rank(scale) > std::ssize(axes) || b.rank(shift) > std::ssize(axes))
    return b.Add(b.Mul(Standardized(b, x, axis, epsilon), scale), shift);
  const Dims dims = b.dims(x);
  const auto flat = [&](Value weights) {
    return FlattenFrom(b, Expand(b, weights, {dims.begin() + axis, dims.end()}),
                       0);
  };
  return b.Reshape(
      LayerNorm(b, FlattenFrom(b, x, axis), flat(scale), flat(shift), epsilon),
      dims);
}

Value RmsNormalization(Builder& b, NodeView& n) {
  n.Ignore({"stash_type"});
  const Value x = Widened(b, n.Input(0));
  const Value scale = n.Input(1);
  const Shape axes = AxisRange(n.Axis("axis", -1, b.rank(x)), b.rank(x));
  const Value unit = b.Div(x, RootMeanSquare(b, x, axes, Epsilon(n)));
  return b.Mul(b.Cast(unit, b.dtype(scale)), scale);
}

Value MeanVarianceNormalization(Builder& b, NodeView& n) {
  Shape axes = n.Ints("axes", {0, 2, 3});
  if (axes.empty()) axes = AxisRange(0, b.rank(n.Input(0)));
  const Value centred = Centred(b, Widened(b, n.Input(0)), axes);
  const Value spread = Shifted(b, RootMeanSquare(b, centred, axes, 0),
                               n.Float("epsilon", 1e-9F));
  return b.Cast(b.Div(centred, spread), b.dtype(n.Input(0)));
}

Value LpNormalization(Builder& b, NodeView& n) {
  const Value x = Widened(b, n.Input(0));
  const int64_t p = n.Int("p", 2);
  if (p != 1 && p != 2)
    return b.Fail(Invalid("attribute \"p\" must be 1 or 2, not ", p));
  const Value powers = p == 1 ? b.Apply(UnaryKind::kAbs, x) : b.Mul(x, x);
  const Value sum = Reduce(b, ReduceKind::kSum, powers, {n.Int("axis", -1)});
  const Value norm = p == 1 ? sum : b.Apply(UnaryKind::kSqrt, sum);
  const Value zero = b.ScalarLike(x, 0);
  return b.Cast(b.Select(Equal(b, norm, zero), zero, b.Div(x, norm)),
                b.dtype(n.Input(0)));
}

Value Lrn(Builder& b, NodeView& n) {
  return LocalResponseNorm(b, n.Input(0), n.Int("size"),
                           n.Float("alpha", 1e-4F), n.Float("beta", 0.75F),
                           n.Float("bias", 1));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", BatchNormalization},
    {"GroupNormalization", GroupNormalization},
    {"InstanceNormalization", InstanceNormalization},
    {"LRN", Lrn},
    {"LayerNormalization", LayerNormalization},
    {"LpNormalization", LpNormalization},
    {"MeanVarianceNormalization", MeanVarianceNormalization},
    {"RMSNormalization", RmsNormalization},
    {"SimplifiedLayerNormalization", RmsNormalization},
});

}  // namespace

Operators NormalizationOperators() { return kOperators; }

}  // namespace inferry::onnx_import
