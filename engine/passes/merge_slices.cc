#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

Value Merge(Rewriter& r, const Node& /*node*/, Op& op, Values& inputs) {
  auto* second = std::get_if<op::Slice>(&op);
  const auto first =
      second != nullptr ? MadeBy<op::Slice>(r, inputs[0]) : std::nullopt;
  if (!first) return {};
  op::Slice merged = *second;
  const Dims whole = r.dims(first->inputs[0]);
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const auto keeps = [&](const op::Slice& slice, const Dim& size) {
      return slice.starts[axis] == 0 && slice.steps[axis] == 1 &&
             slice.sizes[axis] == size;
    };
    if (keeps(first->op, whole[axis])) continue;
    if (!keeps(*second, first->op.sizes[axis])) return {};
    merged.starts[axis] = first->op.starts[axis];
    merged.steps[axis] = first->op.steps[axis];
  }
  return r.Emit(merged, first->inputs);
}

}  // namespace

Rewritten MergeSlices(const Graph& graph) { return Rewrite(graph, Merge); }

}  // namespace inferry
