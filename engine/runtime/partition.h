// Which steps a device may have, and the order that crosses to it least often.
// Thread-safe.

#ifndef ENGINE_RUNTIME_PARTITION_H_
#define ENGINE_RUNTIME_PARTITION_H_

#include <vector>

#include "engine/graph/graph.h"
#include "engine/runtime/program.h"

namespace inferry {

// By node. Each step whose sizes depend on data brings the run back to the
// host, and the nodes between two of them are worth sending to a device only
// with a product among them. A whole model with no such step always is.
std::vector<bool> WorthADevice(const Graph& graph, bool is_whole_model);

// Puts each view on the side of its operand, and sorts `steps`, between those
// that depend on data, into as few runs of one side as their operands allow.
void GroupBySide(const Graph& graph, std::vector<Step>& steps);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PARTITION_H_
