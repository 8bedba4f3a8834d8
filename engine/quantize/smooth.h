// Shares the unevenness of a dense layer's input channels with its weights.
// A transformer's layer norms and GELUs have a few channels far larger than the
// rest, which Equalize cannot reach. Thread-safe.

#ifndef ENGINE_QUANTIZE_SMOOTH_H_
#define ENGINE_QUANTIZE_SMOOTH_H_

#include <unordered_map>

#include "engine/passes/passes.h"
#include "engine/quantize/statistics.h"

namespace inferry::quantize {

// `graph`, which is optimised, with the same outputs. Each dense layer reads
// its input times a factor for each channel, and its weights undo that.
// `statistics` are by value id.
Rewritten Smooth(const Graph& graph,
                 const std::unordered_map<int, Statistics>& statistics);

}  // namespace inferry::quantize

#endif  // ENGINE_QUANTIZE_SMOOTH_H_
