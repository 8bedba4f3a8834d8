// Sorting, and the places of the largest and smallest values. Indices are
// floats unless another type is asked for.

#include <array>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

struct Ranking {
  Value data;  // Flattened, if no axis was given.
  int axis = 0;
  Value values;
  Value indices;
};

// The first `count` along the axis, or all if it is not positive.
Ranking Rank(Builder& b, NodeView& n, int64_t count, bool ascending) {
  const Value x = n.IsNone("axis") ? FlattenFrom(b, n.Input(0), 0) : n.Input(0);
  const int axis = n.Axis("axis", -1, b.rank(x));
  Values best = b.EmitAll(
      op::TopK{axis, count > 0 ? Dim(count) : b.dim(x, axis), !ascending}, {x});
  best.resize(2);
  return {x, axis, best[0], best[1]};
}

Value Sort(Builder& b, NodeView& n) {
  return Rank(b, n, 0, n.Flag("is_ascend", true)).values;
}

Value ArgSort(Builder& b, NodeView& n) {
  return b.Cast(Rank(b, n, 0, n.Flag("is_ascend", true)).indices,
                n.ElementType("dtype", DType::kF32));
}

Value TopK(Builder& b, NodeView& n) {
  const Ranking top = Rank(b, n, n.Int("k", 1), n.Flag("is_ascend"));
  const Value indices =
      b.Cast(top.indices, n.ElementType("dtype", DType::kF32));
  const std::string result = n.String("ret_typ", "indices");
  if (result == "indices") return indices;
  if (result == "both") n.SetOutput(1, indices);
  if (result == "both" || result == "value") return top.values;
  if (result != "mask")
    return n.Refuse("ret_typ", "indices or value or both or mask");
  const DType dtype = b.dtype(top.data);
  const Value mask = b.Emit(op::ScatterElements{top.axis},
                            {Filled(b, dtype, b.dims(top.data), 0), top.indices,
                             Filled(b, dtype, b.dims(top.indices), 1)});
  return b.Reshape(mask, b.dims(n.Input(0)));
}

template <bool kLargest>
Value ArgExtreme(Builder& b, NodeView& n) {
  const int rank = b.rank(n.Input(0));
  const Value x = n.Has("axis") ? n.Input(0) : FlattenFrom(b, n.Input(0), 0);
  const int axis = n.Axis("axis", 0, b.rank(x));
  const Value index = b.Cast(IndexOfExtreme(b, x, axis, kLargest), b.dtype(x));
  return DropReducedAxes(b, n, b.WithRank(index, rank),
                         n.Has("axis") ? Shape{axis} : AxisRange(0, rank));
}

Value ArgMaxChannel(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Cast(Squeeze(b, IndexOfExtreme(b, x, 1, true), {1}), b.dtype(x));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"argmax", ArgExtreme<true>},
    {"argmax_channel", ArgMaxChannel},
    {"argmin", ArgExtreme<false>},
    {"argsort", ArgSort},
    {"sort", Sort},
    {"topk", TopK},
});

}  // namespace

Operators OrderingOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
