// Puts the nodes of a graph in an order in which they can run. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_NODE_ORDER_H_
#define ENGINE_IMPORT_ONNX_NODE_ORDER_H_

#include <vector>

#include "absl/status/status.h"
#include "engine/import/onnx/definition.h"

namespace inferry::onnx_import {

// Keeps the file's order where it works, drops the nodes that no output needs,
// and fills in graph.captures. Refuses a cycle and a name defined twice.
absl::Status OrderNodes(GraphDef& graph);

// The graphs among the attributes of `node`.
std::vector<const GraphDef*> SubgraphsOf(const NodeDef& node);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_NODE_ORDER_H_
