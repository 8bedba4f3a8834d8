// From a symbol and its parameters to a graph. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_LOWER_SYMBOL_H_
#define ENGINE_IMPORT_MXNET_LOWER_SYMBOL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/import/mxnet/params.h"
#include "engine/import/mxnet/symbol.h"
#include "engine/tensor/data_desc.h"

namespace inferry::mxnet_import {

// A plain value.
struct Checkpoint {
  Symbol symbol;  // In its deploy form.
  Params params;
  // Unset for other draws at each load.
  std::optional<uint64_t> random_seed;
};

// One DataDesc for each input. Open sizes of one name are one size.
using Inputs = std::vector<DataDesc>;

struct Lowered {
  std::shared_ptr<const Graph> graph;
  std::vector<Type> node_types;  // Of each node's first output.
};

// Tries each of `choices` in turn. If none suits the symbol, the error is that
// of the one that got furthest.
absl::StatusOr<Lowered> LowerSymbol(const Checkpoint& checkpoint,
                                    const std::vector<Inputs>& choices);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_LOWER_SYMBOL_H_
