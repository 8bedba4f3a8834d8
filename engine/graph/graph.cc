#include "engine/graph/graph.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry {

std::string Node::Label() const {
  return absl::StrCat("node \"", name, "\" (", Describe(op), ")");
}

const Tensor* Graph::constant(Value value) const {
  const std::optional<Tensor>& constant = values_[value.id].constant;
  return constant ? &*constant : nullptr;
}

const Node* Graph::producer(Value value) const {
  const int index = values_[value.id].producer;
  return index < 0 ? nullptr : &nodes_[index];
}

std::vector<int> Graph::UseCounts() const {
  std::vector<int> counts(values_.size());
  for (const Node& node : nodes_) {
    for (const Value input : node.inputs) ++counts[input.id];
  }
  for (const Port& output : outputs_) ++counts[output.value.id];
  return counts;
}

void Graph::RemoveDeadCode() {
  std::vector<bool> live(values_.size());
  for (const Port& port : inputs_) live[port.value.id] = true;
  for (const Port& port : outputs_) live[port.value.id] = true;
  std::unordered_set<SymbolId> live_symbols;
  const auto is_live = [&](Value value) -> bool { return live[value.id]; };
  const auto is_live_symbol = [&](const Dim& dim) {
    return live_symbols.contains(dim.symbols()[0]);
  };

  std::vector<Node> kept;
  for (size_t i = nodes_.size(); i-- > 0;) {
    Node& node = nodes_[i];
    const Dims defined = SymbolsDefinedBy(node.op);
    if (std::none_of(node.outputs.begin(), node.outputs.end(), is_live) &&
        std::none_of(defined.begin(), defined.end(), is_live_symbol)) {
      continue;
    }
    for (const Value value : node.inputs) live[value.id] = true;
    for (const Value value : node.outputs) live[value.id] = true;
    for (const SymbolId symbol : SymbolsUsedBy(node.op))
      live_symbols.insert(symbol);
    kept.push_back(std::move(node));
  }
  std::reverse(kept.begin(), kept.end());
  nodes_ = std::move(kept);

  std::vector<ValueInfo> kept_values;
  Values renamed(values_.size());
  for (size_t id = 0; id < values_.size(); ++id) {
    if (!live[id]) continue;
    renamed[id] = {static_cast<int>(kept_values.size())};
    kept_values.push_back(std::move(values_[id]));
  }
  values_ = std::move(kept_values);
  for (Port& port : inputs_) port.value = renamed[port.value.id];
  for (Port& port : outputs_) port.value = renamed[port.value.id];
  for (int i = 0; i < std::ssize(nodes_); ++i) {
    for (Value& value : nodes_[i].inputs) value = renamed[value.id];
    for (Value& value : nodes_[i].outputs) {
      value = renamed[value.id];
      values_[value.id].producer = i;
    }
  }
}

std::vector<SymbolId> SymbolsUsedBy(const Op& op) {
  std::vector<SymbolId> used;
  const auto add = [&](const std::vector<SymbolId>& symbols) {
    used.insert(used.end(), symbols.begin(), symbols.end());
  };
  for (const Dim& size : SizesOf(op)) add(size.symbols());
  for (const Graph* graph : SubgraphsOf(op)) {
    for (const Node& node : graph->nodes()) add(SymbolsUsedBy(node.op));
  }
  return used;
}

}  // namespace inferry
