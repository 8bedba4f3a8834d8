// Operators that choose elements. Indices may be of any type, and are
// truncated.

#include <array>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// Indices into an axis of this size, as attribute `mode` treats those outside.
Value IndicesByMode(Builder& b, NodeView& n, Value indices, const Dim& size) {
  const std::string mode = n.String("mode", "clip");
  if (mode == "clip") return ClippedIndices(b, indices, size);
  indices = b.Cast(indices, DType::kI64);
  if (mode == "wrap")
    return b.Apply(BinaryKind::kMod, indices, SizeScalar(b, size));
  return mode == "raise" ? indices : n.Refuse("mode", "clip or wrap or raise");
}

Value Take(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, b.rank(x));
  return Gather(b, x, IndicesByMode(b, n, n.Input(1), b.dim(x, axis)), axis);
}

Value Embedding(Builder& b, NodeView& n) {
  n.Ignore({"dtype", "sparse_grad", "deterministic"});
  const Value table = n.Input(1);
  CheckRank(b, table, 2, 2);
  CheckSize(b, "the weight's height", b.dim(table, 0), n.Int("input_dim"));
  CheckSize(b, "the weight's width", b.dim(table, 1), n.Int("output_dim"));
  return Gather(b, table, ClippedIndices(b, n.Input(0), b.dim(table, 0)), 0);
}

Value Pick(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (n.IsNone("axis")) return n.Refuse("axis", "a number");
  const int axis = n.Axis("axis", -1, b.rank(x));
  const Value indices = IndicesByMode(b, n, n.Input(1), b.dim(x, axis));
  if (!n.ok()) return {};
  Dims dims = b.dims(x);
  dims[axis] = 1;
  const Value picked =
      b.Emit(op::GatherElements{axis}, {x, b.Reshape(indices, dims)});
  return DropReducedAxes(b, n, picked, {axis});
}

Value OneHot(Builder& b, NodeView& n) {
  const Value indices = Unsqueeze(b, b.Cast(n.Input(0), DType::kI64), {-1});
  const DType dtype = n.ElementType("dtype", DType::kF32);
  return b.Select(Equal(b, indices, Positions(b, n.Int("depth"), 0, 1)),
                  b.Scalar(dtype, n.Float("on_value", 1)),
                  b.Scalar(dtype, n.Float("off_value", 0)));
}

// MXNet has the coordinates on the first axis, and the core on the last.
Value Coordinates(Builder& b, Value indices) {
  if (b.rank(indices) == 1) indices = Unsqueeze(b, indices, {1});
  const Value whole = Unsqueeze(b, b.Cast(indices, DType::kI64), {-1});
  return Squeeze(b, SwapAxes(b, whole, 0, -1), {0});
}

Value GatherNd(Builder& b, NodeView& n) {
  return b.Emit(op::GatherNd{0}, {n.Input(0), Coordinates(b, n.Input(1))});
}

Value ScatterNd(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value zeros = Filled(b, b.dtype(x), ToDims(n.Ints("shape")), 0);
  return b.Emit(op::ScatterNd{}, {zeros, Coordinates(b, n.Input(1)), x});
}

// A vector of conditions chooses whole rows.
Value Where(Builder& b, NodeView& n) {
  Value condition = IsTrue(b, n.Input(0));
  condition = b.rank(condition) == 1 ? AlongAxis(b, condition, n.Input(1), 0)
                                     : ShapedAs(b, n, n.Input(1), condition);
  return b.Select(condition, n.Input(1),
                  ShapedAs(b, n, n.Input(1), n.Input(2)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Embedding _contrib_SparseEmbedding", Embedding},
    {"gather_nd", GatherNd},
    {"one_hot", OneHot},
    {"pick choose_element_0index batch_take", Pick},
    {"scatter_nd", ScatterNd},
    {"take", Take},
    {"where", Where},
});

}  // namespace

Operators IndexingOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
