// For a graph that leaves its importer behind, as one that is saved does.
// Thread-safe.

#ifndef ENGINE_PASSES_CHECK_ASSUMPTIONS_H_
#define ENGINE_PASSES_CHECK_ASSUMPTIONS_H_

#include <memory>

#include "engine/passes/passes.h"

namespace inferry {

// A graph with no specialization(), whose runs fail on the sizes for which
// `graph` does not hold.
Rewritten CheckAssumptions(const std::shared_ptr<const Graph>& graph);

}  // namespace inferry

#endif  // ENGINE_PASSES_CHECK_ASSUMPTIONS_H_
