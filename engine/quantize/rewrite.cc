#include "engine/quantize/rewrite.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/base/disjoint_sets.h"
#include "engine/graph/quantization.h"
#include "engine/passes/rewriter.h"

namespace inferry::quantize {
namespace {

// Emits a Conv and its tail. Has any other node's subgraphs split, and leaves
// it to the caller.
Value EmitSplit(Rewriter& r, Op& op, const Values& inputs) {
  for (std::shared_ptr<const Graph>* subgraph : SubgraphsOf(op)) {
    Rewritten split = SplitTails(**subgraph);
    if (!split.ok()) return r.Fail(split.status());
    *subgraph = *std::move(split);
  }
  const auto* conv = std::get_if<op::Conv>(&op);
  if (conv == nullptr) return {};
  Value x = r.Emit(op::Conv{conv->window, conv->groups},
                   {inputs[0], inputs[1], inputs[2]});
  if (conv->activation) x = r.Emit(*conv->activation, {x});
  if (conv->residual) x = r.Add(x, inputs[3]);
  if (conv->final_activation) x = r.Emit(*conv->final_activation, {x});
  return x;
}

// Gives the values on both sides of each movement the range that holds them
// all.
std::unordered_map<int, Quantization> ChooseLevels(
    const Graph& graph, const Placement& placement,
    const std::unordered_map<int, Range>& ranges) {
  DisjointSets groups(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (!OnlyMoves(graph, node) || !placement.stored[node.outputs[0].id])
      continue;
    for (const Value value : DataOperands(node))
      groups.Join(value.id, node.outputs[0].id);
  }
  std::unordered_map<int, Range> shared;
  for (const auto& [id, range] : ranges) {
    if (!placement.rounded[id]) continue;
    Range& all = shared[groups.LeaderOf(id)];
    all = {std::min(all.low, range.low), std::max(all.high, range.high)};
  }
  std::unordered_map<int, Quantization> levels;
  for (const auto& [id, range] : ranges) {
    if (placement.rounded[id])
      levels[id] = LevelsFor(shared[groups.LeaderOf(id)]);
  }
  return levels;
}

class QuantizingRule {
 public:
  QuantizingRule(const Graph& graph, const Placement& placement,
                 const Calibration& calibration)
      : graph_(graph),
        placement_(placement),
        weights_(calibration.weights),
        levels_(ChooseLevels(graph, placement, calibration.ranges)) {}

  Value operator()(Rewriter& r, const Node& node, Op& op,
                   Values& inputs) const {
    if (node.outputs.size() != 1) return EmitSplit(r, op, inputs);
    const Value output = node.outputs[0];
    if (placement_.integer_layers[output.id]) {
      const Weights& weights = weights_.at(output.id);
      inputs[0] = Operand(r, node.inputs[0]);
      inputs[1] =
          DequantizeAlong(r, r.Constant(weights.levels), 0, weights.scales);
      inputs[2] = r.Constant(weights.bias);
    } else if (placement_.stored[output.id]) {
      for (size_t i = 0; i < DataOperands(node).size(); ++i)
        inputs[i] = Operand(r, node.inputs[i]);
    }
    Value result = EmitSplit(r, op, inputs);
    if (!placement_.stored[output.id]) return result;
    if (!result.valid()) result = r.Emit(op, inputs);
    return Round(r, output, result);
  }

 private:
  Value Operand(Rewriter& r, Value old) const {
    return placement_.stored[old.id] ? r.Map(old) : Round(r, old, r.Map(old));
  }

  // The new nodes are named after what they round.
  Value Round(Rewriter& r, Value old, Value value) const {
    const std::string name = r.name();
    if (const Node* producer = graph_.producer(old)) r.SetName(producer->name);
    for (const Port& port : graph_.inputs()) {
      if (port.value == old) r.SetName(port.name);
    }
    const Quantization& levels = levels_.at(old.id);
    value = Dequantize(r, Quantize(r, value, levels), levels);
    r.SetName(name);
    return value;
  }

  const Graph& graph_;
  const Placement& placement_;
  const std::unordered_map<int, Weights>& weights_;
  const std::unordered_map<int, Quantization> levels_;
};

}  // namespace

Rewritten WriteQuantized(const Graph& graph, const Placement& placement,
                         const Calibration& calibration) {
  return Rewrite(graph, QuantizingRule(graph, placement, calibration));
}

Rewritten SplitTails(const Graph& graph) {
  return Rewrite(graph, [](Rewriter& r, const Node&, Op& op, Values& inputs) {
    return EmitSplit(r, op, inputs);
  });
}

}  // namespace inferry::quantize
