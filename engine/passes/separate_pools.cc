#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

// Smaller windows gain less than the second pass over the map costs.
constexpr int64_t kMinTaps = 25;

Value Separate(Rewriter& r, const Node& node, Op& /*op*/, Values& inputs) {
  const auto* pool = node.as<op::Pool>();
  if (pool == nullptr || pool->kind != op::Pool::kMax ||
      ElementCount(pool->window.size) < kMinTaps ||
      ElementCount(pool->window.strides) != 1) {
    return {};
  }
  Value x = inputs[0];
  for (int kept = 0; kept < pool->window.rank(); ++kept) {
    op::Pool line = *pool;
    for (int axis = 0; axis < line.window.rank(); ++axis) {
      if (axis == kept) continue;
      line.window.size[axis] = 1;
      line.window.pad_before[axis] = line.window.pad_after[axis] = 0;
    }
    x = r.Emit(line, {x});
  }
  return x;
}

}  // namespace

Rewritten SeparatePools(const Graph& graph) { return Rewrite(graph, Separate); }

}  // namespace inferry
