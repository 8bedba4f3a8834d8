#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {

Rewritten ReshapeIdleTransposes(const Graph& graph) {
  return Rewrite(graph, [](Rewriter& r, const Node& node, Op&, Values& inputs) {
    const auto* transpose = node.as<op::Transpose>();
    const Dims dims = transpose != nullptr ? r.dims(inputs[0]) : Dims{};
    if (transpose == nullptr || !MovesNoData(dims, transpose->order)) {
      return Value{};
    }
    return r.Reshape(inputs[0], Permuted(dims, transpose->order));
  });
}

}  // namespace inferry
