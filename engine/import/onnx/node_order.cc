#include "engine/import/onnx/node_order.h"

#include <functional>
#include <queue>
#include <string>
#include <unordered_map>
#include <utility>

#include "engine/base/status.h"

namespace inferry::onnx_import {
namespace {

// The node that makes each name, or this for an input or an initializer.
constexpr int kNoNode = -1;
using Producers = std::unordered_map<std::string, int>;

// By node, the nodes that it reads from; empty for one that nothing needs.
using Sources = std::vector<std::optional<std::vector<int>>>;

absl::StatusOr<Producers> FindProducers(const GraphDef& graph) {
  Producers producers;
  for (const auto& [name, tensor] : graph.initializers)
    producers[name] = kNoNode;
  for (const InputDef& input : graph.inputs) {
    if (!producers.emplace(input.name, kNoNode).second)
      return Invalid("input \"", input.name, "\" is listed twice");
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        return Invalid(graph.nodes[i].Label(), " defines \"", name,
                       "\" a second time");
      }
    }
  }
  return producers;
}

// Walks back from the outputs. A name with no producer is a capture.
Sources FindSources(Producers producers, GraphDef& graph) {
  Sources sources(graph.nodes.size());
  std::vector<int> pending;
  const auto read = [&](const std::vector<std::string>& names,
                        std::vector<int>& found) {
    for (const std::string& name : names) {
      if (name.empty()) continue;
      const auto [entry, is_new] = producers.emplace(name, kNoNode);
      if (is_new) graph.captures.push_back(name);
      if (entry->second == kNoNode) continue;
      found.push_back(entry->second);
      pending.push_back(entry->second);
    }
  };
  std::vector<int> last;
  read(graph.outputs, last);
  while (!pending.empty()) {
    const int index = pending.back();
    pending.pop_back();
    if (sources[index]) continue;
    std::vector<int>& found = sources[index].emplace();
    read(graph.nodes[index].inputs, found);
    for (const GraphDef* subgraph : SubgraphsOf(graph.nodes[index]))
      read(subgraph->captures, found);
  }
  return sources;
}

// Follows sources that are still waiting until one comes round again.
int NodeOnCycle(int node, const Sources& sources,
                const std::vector<int>& waiting) {
  std::vector<bool> seen(sources.size());
  while (!seen[node]) {
    seen[node] = true;
    for (const int source : *sources[node]) {
      if (waiting[source] > 0) node = source;
    }
  }
  return node;
}

}  // namespace

absl::Status OrderNodes(GraphDef& graph) {
  ASSIGN_OR_RETURN(Producers producers, FindProducers(graph));
  const Sources sources = FindSources(std::move(producers), graph);
  const auto count = static_cast<int>(sources.size());
  std::vector<int> waiting(count);
  std::vector<std::vector<int>> readers(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < count; ++i) {
    if (!sources[i]) continue;
    for (const int source : *sources[i]) readers[source].push_back(i);
    waiting[i] = static_cast<int>(sources[i]->size());
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<NodeDef> ordered;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    ordered.push_back(std::move(graph.nodes[next]));
    for (const int reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (waiting[i] == 0) continue;
    return Invalid(graph.nodes[NodeOnCycle(i, sources, waiting)].Label(),
                   " is on a cycle: it depends on its own output");
  }
  graph.nodes = std::move(ordered);
  return absl::OkStatus();
}

std::vector<const GraphDef*> SubgraphsOf(const NodeDef& node) {
  std::vector<const GraphDef*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph =
            std::get_if<std::shared_ptr<const GraphDef>>(&attribute)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

}  // namespace inferry::onnx_import
