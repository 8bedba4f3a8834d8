#include "engine/backends/fusion/links.h"

#include <algorithm>
#include <map>

#include "engine/tensor/convert.h"

namespace inferry {

std::vector<const Node*> LinksAt(const FusionSite& site, LinkLimits limits,
                                 absl::FunctionRef<bool(const Node&)> suits) {
  std::vector<const Node*> nodes;
  std::map<int, int> inputs;  // By value id: the chain's uses of it.
  for (const Node* node = &site.last; node != nullptr;) {
    nodes.push_back(node);
    inputs.erase(node->outputs[0].id);
    for (const Value input : node->inputs) ++inputs[input.id];
    node = nullptr;
    for (const auto& [id, uses] : inputs) {
      const Node* before = site.SoleProducer({id}, uses);
      if (before != nullptr && suits(*before) &&
          inputs.size() - 1 + before->inputs.size() <= limits.inputs &&
          nodes.size() < limits.nodes) {
        node = before;
      }
    }
  }
  std::ranges::reverse(nodes);
  return nodes;
}

bool IsSquare(const Graph& graph, const Node& node) {
  if (node.op != Op(op::Binary{BinaryKind::kPow})) return false;
  const Tensor* exponent = graph.constant(node.inputs[1]);
  return exponent != nullptr && exponent->size() == 1 &&
         ToVector<double>(*exponent)[0] == 2;
}

}  // namespace inferry
