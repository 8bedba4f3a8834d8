// Sums, products, norms and moments along axes.

#include <array>

#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// Naming no axis reduces them all, even with `exclude`.
Shape ReducedAxes(Builder& b, NodeView& n, const char* name) {
  const int rank = b.rank(n.Input(0));
  const bool exclude = n.Flag("exclude");
  Shape named = n.Ints(name);
  Shape rest = AxisRange(0, rank);
  if (named.empty()) return rest;
  if (!exclude) return named;
  b.Fail(ResolveAxes(named, rank).status());
  for (const int64_t axis : named)
    std::erase(rest, axis < 0 ? axis + rank : axis);
  return rest;
}

Value Reduced(Builder& b, NodeView& n, ReduceKind kind, Value x) {
  const Shape axes = ReducedAxes(b, n, "axis");
  return DropReducedAxes(b, n, Reduce(b, kind, x, axes), axes);
}

template <ReduceKind kKind>
Value Reduction(Builder& b, NodeView& n) {
  return Reduced(b, n, kKind, n.Input(0));
}

template <ReduceKind kKind>
Value ReductionSkippingNans(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value neutral = b.ScalarLike(x, kKind == ReduceKind::kSum ? 0 : 1);
  return Reduced(b, n, kKind, b.Select(IsNan(b, x), neutral, x));
}

Value Norm(Builder& b, NodeView& n) {
  const DType dtype = n.ElementType("out_dtype", b.dtype(n.Input(0)));
  const bool euclidean = n.Choice<bool>("ord", {{"2", true}, {"1", false}});
  const Value x =
      dtype == DType::kF64 ? b.Cast(n.Input(0), dtype) : Widened(b, n.Input(0));
  const Value sum =
      Reduced(b, n, ReduceKind::kSum,
              euclidean ? b.Mul(x, x) : b.Apply(UnaryKind::kAbs, x));
  return b.Cast(euclidean ? b.Apply(UnaryKind::kSqrt, sum) : sum, dtype);
}

Value Moments(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Shape axes = ReducedAxes(b, n, "axes");
  const Value mean = Reduce(b, ReduceKind::kMean, x, axes);
  const Value centred = Centred(b, x, axes);
  const Value variance =
      Reduce(b, ReduceKind::kMean, b.Mul(centred, centred), axes);
  n.SetOutput(1, DropReducedAxes(b, n, variance, axes));
  return DropReducedAxes(b, n, mean, axes);
}

Value CumulativeSum(Builder& b, NodeView& n) {
  Value x = b.Cast(n.Input(0), n.ElementType("dtype", b.dtype(n.Input(0))));
  if (!n.Has("axis")) x = FlattenFrom(b, x, 0);
  return b.Emit(op::CumulativeSum{n.Axis("axis", 0, b.rank(x))}, {x});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"_np_cumsum cumsum", CumulativeSum},
    {"max max_axis", Reduction<ReduceKind::kMax>},
    {"mean", Reduction<ReduceKind::kMean>},
    {"min min_axis", Reduction<ReduceKind::kMin>},
    {"moments", Moments},
    {"nanprod", ReductionSkippingNans<ReduceKind::kProduct>},
    {"nansum", ReductionSkippingNans<ReduceKind::kSum>},
    {"norm", Norm},
    {"prod", Reduction<ReduceKind::kProduct>},
    {"sum sum_axis", Reduction<ReduceKind::kSum>},
});

}  // namespace

Operators ReductionOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
