// Shape inference. Thread-safe.

#ifndef ENGINE_GRAPH_INFER_TYPES_H_
#define ENGINE_GRAPH_INFER_TYPES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/op.h"

namespace inferry {

// The types of `op`'s outputs, or why it cannot take `inputs`.
//
// A condition on a symbolic size passes. Planning calls this again with every
// size constant, so kernels may rely on all that is checked here.
absl::StatusOr<std::vector<Type>> InferTypes(const Op& op,
                                             std::span<const Type> inputs);

}  // namespace inferry

#endif  // ENGINE_GRAPH_INFER_TYPES_H_
