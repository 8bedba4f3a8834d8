// Tells which of the open sizes that share a name are one size. Exporters reuse
// a name such as "sequence" for sizes that have nothing to do with each other,
// and ONNX Runtime lets them differ. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_TIED_SIZES_H_
#define ENGINE_IMPORT_ONNX_TIED_SIZES_H_

#include <vector>

#include "engine/graph/graph.h"

namespace inferry::onnx_import {

// Each open size of the inputs of `graph` is a symbol of its own. Returns a
// number for each in turn. Two get the same number if they have one name, and
// the graph sets them against each other, as in an addition.
std::vector<int> FindTiedSizes(const Graph& graph);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_TIED_SIZES_H_
