// Folding that reads no weights yet. See tensor/deferred.h. Thread-safe.

#ifndef ENGINE_GRAPH_DEFERRED_FOLD_H_
#define ENGINE_GRAPH_DEFERRED_FOLD_H_

#include <optional>
#include <span>

#include "engine/graph/builder.h"

namespace inferry {

// `op` on `operands` as a deferred tensor of type `result`, where one of them
// is deferred, and the operation works in parts and cannot fail on any values.
std::optional<Tensor> DeferFold(const Op& op, std::span<const Tensor> operands,
                                const Type& result, Evaluator evaluator);

}  // namespace inferry

#endif  // ENGINE_GRAPH_DEFERRED_FOLD_H_
