#include "engine/runtime/partition.h"

#include <algorithm>
#include <map>
#include <utility>

namespace inferry {

std::vector<bool> WorthADevice(const Graph& graph, bool is_whole_model) {
  std::vector<bool> worth;
  bool has_product = false;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    const Op& op = graph.nodes()[i].op;
    has_product |= IsAnyOf<op::Conv, op::MatMul>(op);
    if (IsDataDependent(op))
      worth.resize(i + 1, std::exchange(has_product, false));
  }
  worth.resize(graph.nodes().size(),
               has_product || (is_whole_model && worth.empty()));
  return worth;
}

void GroupBySide(const Graph& graph, std::vector<Step>& steps) {
  // Even phases are the host's, and each step takes the first that it can.
  std::vector<int> phase_of_value(graph.value_count());
  std::multimap<int, Step> by_phase;
  int first = 0;
  int last = 0;
  for (Step& step : steps) {
    int phase = first;
    for (const Value operand : step.operands) {
      phase = std::max(phase, phase_of_value[operand.id]);
    }
    if (IsDataDependent(step.node.op)) phase = last;
    if (step.is_view()) step.on_device = phase % 2 == 1;
    if (step.on_device != (phase % 2 == 1)) ++phase;
    if (IsDataDependent(step.node.op)) first = phase;
    last = std::max(last, phase);
    for (const Value output : step.node.outputs)
      phase_of_value[output.id] = phase;
    by_phase.emplace(phase, std::move(step));
  }
  steps.clear();
  for (auto& [phase, step] : by_phase) steps.push_back(std::move(step));
}

}  // namespace inferry
