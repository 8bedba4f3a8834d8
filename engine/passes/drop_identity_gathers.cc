// Transformers index their attention mask with ranges, as mask[batch, key].
// That only reshapes it, yet makes each row seem to depend on its position.

#include <algorithm>

#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

constexpr int kMaxDepth = 10;

// One slope an axis: an element is the sum of its coordinates times the slopes.
// An axis of size 1 has slope 0.
using Slopes = std::optional<Dims>;

// The slopes of 0, 1, 2, ... in row-major order.
Dims CountingSlopes(const Dims& dims) {
  Dims slopes;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    slopes.push_back(dims[axis] == 1 ? 0
                                     : Product(dims, axis + 1, dims.size()));
  }
  return slopes;
}

Slopes SlopesOfConstant(const Tensor& tensor) {
  const std::span<const int64_t> values = tensor.values<int64_t>();
  if (std::ranges::count(values, 0) == tensor.size()) {
    return Dims(tensor.rank(), 0);
  }
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (values[i] != i) return std::nullopt;
  }
  return CountingSlopes(ToDims(tensor.shape()));
}

// Follows a reshape that only adds or removes axes of size 1.
Slopes Reshaped(const Slopes& slopes, const Dims& from, const Dims& to) {
  if (!slopes) return std::nullopt;
  Dims result(to.size(), 0);
  size_t source = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (source < from.size() && from[source] == 1) ++source;
    if (source == from.size() || from[source] != to[axis]) return std::nullopt;
    result[axis] = (*slopes)[source++];
  }
  return result;
}

// a + factor * b
Slopes Combined(Slopes a, const Dim& factor, const Slopes& b) {
  if (!a || !b) return std::nullopt;
  for (size_t i = 0; i < a->size(); ++i) (*a)[i] = (*a)[i] + factor * (*b)[i];
  return a;
}

// The slopes of an i64 `value` broadcast to `dims`.
Slopes SlopesOf(const Builder& b, Value value, const Dims& dims, int depth) {
  const Dims own = b.dims(value);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] != 1 && own[axis] != dims[axis]) return std::nullopt;
  }
  if (const auto tensor = b.constant(value)) return SlopesOfConstant(*tensor);
  const std::optional<Node> node = b.producer(value);
  if (!node || depth == kMaxDepth) return std::nullopt;
  if (IsAnyOf<op::Iota>(node->op)) return CountingSlopes(own);
  if (IsAnyOf<op::Reshape>(node->op)) {
    const Dims from = b.dims(node->inputs[0]);
    return Reshaped(SlopesOf(b, node->inputs[0], from, depth + 1), from, own);
  }
  const auto operand = [&](int i) {
    return SlopesOf(b, node->inputs[i], own, depth + 1);
  };
  if (IsAnyOf<op::Broadcast>(node->op)) return operand(0);
  if (node->op == Op(op::Binary{BinaryKind::kAdd})) {
    return Combined(operand(0), 1, operand(1));
  }
  if (node->op != Op(op::Binary{BinaryKind::kMul})) return std::nullopt;
  const Dims factor = b.KnownElements(node->inputs[1]);
  if (factor.size() != 1) return std::nullopt;
  return Combined(Dims(own.size(), 0), factor[0], operand(0));
}

// Whether `coordinates`, one tensor for each leading axis of `data`, visit all
// of those axes in order.
bool VisitsInOrder(const Builder& b, const Values& coordinates,
                   const Dims& data) {
  const Dims dims = b.dims(coordinates[0]);
  const size_t count = coordinates.size();
  Slopes offsets = Dims(dims.size(), 0);
  for (size_t i = 0; i < count; ++i) {
    offsets = Combined(offsets, Product(data, i + 1, count),
                       SlopesOf(b, coordinates[i], dims, 0));
  }
  return offsets == CountingSlopes(dims) &&
         Product(dims) == Product(data, 0, count);
}

Value Drop(Rewriter& r, const Node& node, Op& op, Values& inputs) {
  Values coordinates;
  if (op == Op(op::Gather{0})) coordinates.push_back(inputs[1]);
  if (op == Op(op::GatherNd{0})) {
    const auto stack = MadeBy<op::Concat>(r, inputs[1]);
    if (!stack || stack->op.axis != r.rank(inputs[1]) - 1) return {};
    coordinates = stack->inputs;
    for (const Value part : coordinates) {
      if (r.dim(part, -1) != 1) return {};
    }
  }
  if (coordinates.empty() ||
      !VisitsInOrder(r, coordinates, r.dims(inputs[0]))) {
    return {};
  }
  return r.Reshape(inputs[0], r.dims(r.Emit(node.op, inputs)));
}

}  // namespace

Rewritten DropIdentityGathers(const Graph& graph) {
  return Rewrite(graph, Drop);
}

}  // namespace inferry
