// Finds the elementwise nodes that can run in one pass. Thread-safe.

#ifndef ENGINE_BACKENDS_FUSION_LINKS_H_
#define ENGINE_BACKENDS_FUSION_LINKS_H_

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/backends/backend.h"

namespace inferry {

struct LinkLimits {
  size_t inputs;
  size_t nodes;
};

// The last node, and those before it that `suit` and that only they need, in
// the order they run in.
std::vector<const Node*> LinksAt(const FusionSite& site, LinkLimits limits,
                                 absl::FunctionRef<bool(const Node&)> suits);

// Whether `node` raises its first operand to the constant power of 2.
bool IsSquare(const Graph& graph, const Node& node);

}  // namespace inferry

#endif  // ENGINE_BACKENDS_FUSION_LINKS_H_
