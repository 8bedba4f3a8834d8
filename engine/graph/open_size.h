// How long an axis whose size is open may be.

#ifndef ENGINE_GRAPH_OPEN_SIZE_H_
#define ENGINE_GRAPH_OPEN_SIZE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "engine/base/status.h"
#include "engine/graph/dim.h"

namespace inferry {

// tf2onnx ends a slice here to mean "to the end". With this limit the two are
// the same, and such a slice keeps the symbol of its axis, a batch's too.
inline constexpr int64_t kMaxOpenSize = 1000000000;

// Fails if the `shape` that a run gives to `dims` is past it. Thread-safe.
inline absl::Status CheckOpenSizes(const Dims& dims, const Shape& shape) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (shape[axis] > kMaxOpenSize && !dims[axis].is_constant()) {
      return Invalid("axis ", axis, " of shape ", ToString(shape),
                     " is past the limit of ", kMaxOpenSize,
                     " for a dynamic dimension");
    }
  }
  return absl::OkStatus();
}

}  // namespace inferry

#endif  // ENGINE_GRAPH_OPEN_SIZE_H_
