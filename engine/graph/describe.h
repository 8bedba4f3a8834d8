// A graph's inputs and outputs as callers see them. Thread-safe.

#ifndef ENGINE_GRAPH_DESCRIBE_H_
#define ENGINE_GRAPH_DESCRIBE_H_

#include <vector>

#include "engine/tensor/data_desc.h"

namespace inferry {

class Graph;

// An input's layout is set where it leads to a 2-D convolution.
std::vector<DataDesc> DescribeInputs(const Graph& graph);
std::vector<DataDesc> DescribeOutputs(const Graph& graph);

// What the graph does last to an output, ignoring movements and casts.
enum class FinalActivation : uint8_t { kNone, kSoftmax, kLogSoftmax, kSigmoid };
FinalActivation FinalActivationOf(const Graph& graph, int output);

}  // namespace inferry

#endif  // ENGINE_GRAPH_DESCRIBE_H_
