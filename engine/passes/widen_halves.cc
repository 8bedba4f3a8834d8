#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

Value Widen(Rewriter& r, const Node& node, Op& op, Values& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = r.source().type(node.inputs[i]).dtype;
    if (dtype != DType::kF16 && dtype != DType::kBF16) continue;
    if (IsAnyOf<op::If, op::Loop, op::Reinterpret>(op)) {
      // These depend on the types of their operands.
      inputs[i] = r.Cast(inputs[i], dtype);
    } else {
      inputs[i] = r.Cast(inputs[i], DType::kF32);
      r.Replace(node.inputs[i], inputs[i]);
    }
  }
  return {};
}

}  // namespace

// A Cast to a half type stays, so what the model rounds on purpose is rounded.
Rewritten WidenHalves(const Graph& graph) { return Rewrite(graph, Widen); }

}  // namespace inferry
