// The check that every back end makes on an index from data. Thread-safe.

#ifndef ENGINE_BACKENDS_INDEX_H_
#define ENGINE_BACKENDS_INDEX_H_

#include <cstdint>

#include "engine/base/status.h"

namespace inferry {

// `index` within an axis of `size`; a negative one counts from the end.
inline absl::StatusOr<int64_t> ResolveIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    return Invalid("index ", index, " is out of range for an axis of size ",
                   size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace inferry

#endif  // ENGINE_BACKENDS_INDEX_H_
