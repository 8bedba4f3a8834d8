#include "engine/import/onnx/idle_squeezes.h"

#include <algorithm>
#include <set>
#include <string>

#include "engine/import/onnx/node_order.h"

namespace inferry::onnx_import {
namespace {

// A 0 in a shape stands for a size of what is reshaped.
bool IsWholeShape(const Tensor* shape) {
  return shape != nullptr && shape->dtype() == DType::kI64 &&
         std::ranges::count(shape->values<int64_t>(), 0) == 0;
}

std::set<std::string> WholeShapes(const GraphDef& graph) {
  std::set<std::string> names;
  for (const auto& [name, tensor] : graph.initializers) {
    if (tensor.ok() && IsWholeShape(&*tensor)) names.insert(name);
  }
  for (const NodeDef& node : graph.nodes) {
    const auto value = node.attributes.find("value");
    if (node.type == "Constant" && value != node.attributes.end() &&
        IsWholeShape(std::get_if<Tensor>(&value->second))) {
      names.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return names;
}

bool IsSqueezeOfAll(const NodeDef& node) {
  return node.type == "Squeeze" && node.inputs.size() == 1 &&
         node.outputs.size() == 1 && node.attributes.empty();
}

}  // namespace

void DropIdleSqueezes(GraphDef& graph) {
  if (std::ranges::none_of(graph.nodes, IsSqueezeOfAll)) return;
  const std::set<std::string> shapes = WholeShapes(graph);
  std::set<std::string> ranked(graph.outputs.begin(), graph.outputs.end());
  for (const NodeDef& node : graph.nodes) {
    if (node.type == "Reshape" && node.inputs.size() == 2 &&
        shapes.contains(node.inputs[1])) {
      continue;
    }
    ranked.insert(node.inputs.begin(), node.inputs.end());
    for (const GraphDef* inner : SubgraphsOf(node))
      ranked.insert(inner->captures.begin(), inner->captures.end());
  }
  for (NodeDef& node : graph.nodes) {
    if (IsSqueezeOfAll(node) && !ranked.contains(node.outputs[0]))
      node.type = "Identity";
  }
}

}  // namespace inferry::onnx_import
