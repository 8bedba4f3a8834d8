#include <algorithm>
#include <unordered_map>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/graph/compose.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

// A layer with fewer outputs leaves lanes of the widest vector idle.
constexpr int64_t kLanes = 16;
// Each layer looks through so many for its siblings.
constexpr size_t kMaxCandidates = 16;

using Nodes = std::vector<const Node*>;

bool IsThin(const Graph& graph, const Node& node) {
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 || conv->residual ||
      conv->final_activation || !conv->slopes.empty())
    return false;
  const Tensor* filters = graph.constant(node.inputs[1]);
  return filters != nullptr && filters->dtype() == DType::kF32 &&
         filters->size() > 0 && filters->shape().front() < kLanes &&
         graph.constant(node.inputs[2]) != nullptr;
}

// By input.
std::unordered_map<int, Nodes> ThinLayers(const Graph& graph) {
  std::unordered_map<int, Nodes> layers;
  for (const Node& node : graph.nodes()) {
    if (!IsThin(graph, node)) continue;
    Nodes& readers = layers[node.inputs[0].id];
    if (readers.size() < kMaxCandidates) readers.push_back(&node);
  }
  return layers;
}

class SiblingMerger {
 public:
  explicit SiblingMerger(const Graph& graph) : layers_(ThinLayers(graph)) {}

  Value Replace(Rewriter& r, const Node& node) {
    if (!merged_.contains(&node) && IsThin(r.source(), node)) Merge(r, node);
    const auto found = merged_.find(&node);
    if (found == merged_.end()) return {};
    const auto [whole, first, has_tail] = found->second;
    r.SetName(node.name);
    Value part =
        SliceAxis(r, whole, -1, first, r.dim(r.Map(node.inputs[1]), 0));
    const op::Conv& conv = *node.as<op::Conv>();
    if (!has_tail && conv.activation) part = r.Emit(*conv.activation, {part});
    return part;
  }

 private:
  struct Part {
    Value whole;
    Dim first;
    bool has_tail;
  };

  void Merge(Rewriter& r, const Node& node) {
    op::Conv conv = *node.as<op::Conv>();
    Nodes siblings = layers_.at(node.inputs[0].id);
    std::erase_if(siblings, [&](const Node* other) {
      return other->as<op::Conv>()->window != conv.window;
    });
    if (siblings.size() < 2 || siblings.front() != &node) return;
    const bool has_tail = std::ranges::all_of(
        siblings, [&](const Node* other) { return other->op == node.op; });
    if (!has_tail) conv.activation.reset();
    Values filters;
    Values biases;
    std::vector<std::string> names;
    for (const Node* sibling : siblings) {
      filters.push_back(r.Map(sibling->inputs[1]));
      biases.push_back(r.Map(sibling->inputs[2]));
      names.push_back(sibling->name);
    }
    r.SetName(absl::StrJoin(names, " + "));
    const Value whole = r.Emit(
        conv,
        {r.Map(node.inputs[0]), Concat(r, filters, 0), Concat(r, biases, 0)});
    Dim first = 0;
    for (size_t i = 0; i < siblings.size(); ++i) {
      merged_[siblings[i]] = {whole, first, has_tail};
      first = first + r.dim(filters[i], 0);
    }
  }

  const std::unordered_map<int, Nodes> layers_;
  std::unordered_map<const Node*, Part> merged_;
};

}  // namespace

bool HasThinSiblings(const Graph& graph) {
  return std::ranges::any_of(ThinLayers(graph), [](const auto& entry) {
    return entry.second.size() > 1;
  });
}

Rewritten MergeSiblings(const Graph& graph) {
  SiblingMerger merger(graph);
  return Rewrite(graph, [&](Rewriter& r, const Node& node, Op&, Values&) {
    return merger.Replace(r, node);
  });
}

}  // namespace inferry
