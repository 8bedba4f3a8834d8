#include "engine/quantize/placement.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace inferry::quantize {
namespace {

bool IsModerateConstant(const Tensor* tensor) {
  return tensor != nullptr && tensor->dtype() == DType::kF32 &&
         tensor->size() > 0 &&
         std::ranges::all_of(tensor->values<float>(),
                             [](float x) { return std::abs(x) < 1e15F; });
}

// Whether a back end computes it from levels to other levels.
bool RunsOnLevels(const Node& node) {
  const auto* resize = node.as<op::Resize>();
  return node.op == Op(op::Binary{BinaryKind::kAdd}) ||
         IsAnyOf<op::Pool>(node.op) ||
         (resize != nullptr && resize->interpolation == Interpolation::kLinear);
}

// By value id: whether it can be made in 8 bits with no pass over f32.
std::vector<bool> FindMakeable(const Graph& graph,
                               const std::vector<bool>& integer_layers,
                               const std::vector<bool>& usable) {
  std::vector<bool> makeable(graph.value_count());
  const auto is_makeable = [&](Value value) -> bool {
    return makeable[value.id];
  };
  const auto is_usable = [&](Value value) -> bool {
    return usable[value.id] && graph.constant(value) == nullptr;
  };
  for (const Node& node : graph.nodes()) {
    if (node.outputs.size() != 1 || !usable[node.outputs[0].id]) continue;
    const int id = node.outputs[0].id;
    const Values data = DataOperands(node);
    if (OnlyMoves(graph, node)) {
      makeable[id] = std::ranges::any_of(data, is_makeable) &&
                     std::ranges::all_of(data, is_usable);
    } else {
      makeable[id] =
          integer_layers[id] ||
          (RunsOnLevels(node) && std::ranges::all_of(data, is_makeable));
    }
  }
  return makeable;
}

}  // namespace

bool IsLayer(const Graph& graph, const Node& node) {
  return IsAnyOf<op::Conv>(node.op) &&
         graph.constant(node.inputs[0]) == nullptr &&
         IsModerateConstant(graph.constant(node.inputs[1])) &&
         IsModerateConstant(graph.constant(node.inputs[2]));
}

bool OnlyMoves(const Graph& graph, const Node& node) {
  if (const auto* pool = node.as<op::Pool>())
    return pool->kind == op::Pool::kMax;
  if (const auto* resize = node.as<op::Resize>())
    return resize->interpolation == Interpolation::kNearest;
  if (const auto* pad = node.as<op::Pad>()) {
    const Tensor* fill = graph.constant(node.inputs[1]);
    return pad->mode == PadMode::kConstant && IsModerateConstant(fill) &&
           fill->values<float>()[0] == 0;
  }
  return IsAnyOf<op::Reshape, op::Transpose, op::Slice, op::Concat>(node.op);
}

Values DataOperands(const Node& node) {
  return IsAnyOf<op::Pad, op::Resize>(node.op) ? Values{node.inputs[0]}
                                               : node.inputs;
}

Placement Place(const Graph& graph, std::vector<bool> integer_layers,
                const std::vector<bool>& usable) {
  for (const Node& node : graph.nodes()) {
    if (IsAnyOf<op::Conv>(node.op) && !usable[node.inputs[0].id])
      integer_layers[node.outputs[0].id] = false;
  }
  const std::vector<bool> makeable =
      FindMakeable(graph, integer_layers, usable);
  std::vector<bool> is_output(graph.value_count());
  for (const Port& port : graph.outputs()) is_output[port.value.id] = true;

  const std::vector<bool> none(graph.value_count());
  Placement placement = {std::move(integer_layers), none, none};
  for (size_t i = graph.nodes().size(); i-- > 0;) {
    const Node& node = graph.nodes()[i];
    if (node.outputs.size() != 1) continue;
    const int id = node.outputs[0].id;
    const bool is_stored =
        placement.rounded[id] && makeable[id] && !is_output[id];
    placement.stored[id] = is_stored;
    if (placement.integer_layers[id]) {
      placement.rounded[node.inputs[0].id] = true;
      // A transformer's stream of residuals, which has outliers, stays f32.
      if (is_stored && node.as<op::Conv>()->residual &&
          makeable[node.inputs[3].id]) {
        placement.rounded[node.inputs[3].id] = true;
      }
    } else if (is_stored) {
      for (const Value value : DataOperands(node))
        placement.rounded[value.id] = true;
    }
  }
  return placement;
}

}  // namespace inferry::quantize
