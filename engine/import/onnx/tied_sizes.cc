#include "engine/import/onnx/tied_sizes.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "engine/base/disjoint_sets.h"

namespace inferry::onnx_import {
namespace {

class TieFinder {
 public:
  explicit TieFinder(const Graph& graph) {
    std::map<std::string, Dim> first_by_name;
    for (const Port& port : graph.inputs()) {
      for (const Dim& size : graph.type(port.value).dims) {
        if (size.is_constant()) continue;
        const Dim& first =
            first_by_name.emplace(size.ToString(), size).first->second;
        by_name_.Replace(size.symbols()[0], first);
        sizes_[size.symbols()[0]] = {tied_.Add(), first};
      }
    }
  }

  void Visit(const Graph& graph) {
    std::vector<bool> holds_data(graph.value_count());
    for (const Port& port : graph.inputs()) holds_data[port.value.id] = true;
    for (const Node& node : graph.nodes()) {
      const bool reads_data = std::ranges::any_of(
          node.inputs,
          [&](Value input) -> bool { return holds_data[input.id]; });
      for (const Value output : node.outputs)
        holds_data[output.id] = reads_data;
      Visit(graph, node);
      // Transformers index their mask with ranges that are as long as it is.
      if (IsAnyOf<op::Gather, op::GatherNd>(node.op) &&
          !holds_data[node.inputs[1].id]) {
        MeetInCount(graph, node);
      }
      for (const Graph* inner : SubgraphsOf(node.op)) Visit(*inner);
    }
  }

  std::vector<int> Groups() {
    std::vector<int> groups(tied_.size());
    for (int i = 0; i < tied_.size(); ++i) groups[i] = tied_.LeaderOf(i);
    return groups;
  }

 private:
  struct OpenSize {
    int place;
    Dim name;  // The first symbol that has it.
  };

  void Visit(const Graph& graph, const Node& node) {
    const auto dims = [&](size_t operand) -> const Dims& {
      return graph.type(node.inputs[operand]).dims;
    };
    if (const auto* concat = node.as<op::Concat>();
        concat != nullptr || IsElementwise(node.op)) {
      const Dims& result = graph.type(node.outputs[0]).dims;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        for (int axis = 0; axis < std::ssize(result); ++axis) {
          if (concat == nullptr || axis != concat->axis)
            Meet(dims(i)[axis], result[axis]);
        }
      }
    } else if (IsAnyOf<op::MatMul>(node.op)) {
      const size_t rank = dims(0).size();
      for (size_t axis = 0; axis + 2 < rank; ++axis)
        Meet(dims(0)[axis], dims(1)[axis]);
      Meet(dims(0)[rank - 1], dims(1)[rank - 2]);
    } else if (const auto* broadcast = node.as<op::Broadcast>()) {
      for (size_t axis = 0; axis < broadcast->dims.size(); ++axis)
        Meet(dims(0)[axis], broadcast->dims[axis]);
    } else if (IsAnyOf<op::Reshape>(node.op)) {
      MeetInCount(graph, node);
    }
  }

  void MeetInCount(const Graph& graph, const Node& node) {
    Meet(Product(graph.type(node.inputs[0]).dims),
         Product(graph.type(node.outputs[0]).dims));
  }

  // If their names make `a` and `b` equal, ties the sizes that it takes.
  void Meet(const Dim& a, const Dim& b) {
    if (a == b || by_name_.Apply(a) != by_name_.Apply(b)) return;
    std::map<SymbolId, std::set<SymbolId>> namesakes;
    for (const Dim* side : {&a, &b}) {
      for (const SymbolId symbol : side->symbols()) {
        if (sizes_.contains(symbol))
          namesakes[sizes_.at(symbol).name.symbols()[0]].insert(symbol);
      }
    }
    for (const auto& [name, symbols] : namesakes) {
      const int root = tied_.LeaderOf(sizes_.at(*symbols.begin()).place);
      const auto is_tied = [&](SymbolId symbol) {
        return tied_.LeaderOf(sizes_.at(symbol).place) == root;
      };
      if (std::ranges::all_of(symbols, is_tied)) continue;
      Substitution others;
      for (const auto& [symbol, size] : sizes_) {
        if (!symbols.contains(symbol)) others.Replace(symbol, size.name);
      }
      if (others.Apply(a) == others.Apply(b)) continue;
      for (const SymbolId symbol : symbols)
        tied_.Join(sizes_.at(symbol).place, root);
    }
  }

  Substitution by_name_;
  std::unordered_map<SymbolId, OpenSize> sizes_;
  DisjointSets tied_;  // Of the sizes' places.
};

}  // namespace

std::vector<int> FindTiedSizes(const Graph& graph) {
  TieFinder finder(graph);
  finder.Visit(graph);
  return finder.Groups();
}

}  // namespace inferry::onnx_import
