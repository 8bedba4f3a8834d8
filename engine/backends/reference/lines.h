// Applying a function to each line along one axis. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_LINES_H_
#define ENGINE_BACKENDS_REFERENCE_LINES_H_

#include <cstdint>
#include <vector>

#include "engine/backends/reference/values.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/shape.h"

namespace inferry::reference {

// Replaces each line of `values` along `axis` with `length` elements of R.
// transform(line, result, pacer) writes them, and returns a status.
template <typename R, typename T, typename Transform>
absl::StatusOr<std::vector<R>> MapLines(const std::vector<T>& values,
                                        const Shape& shape, int axis,
                                        int64_t length,
                                        const Transform& transform) {
  const int64_t outer = Product(shape, 0, axis);
  const int64_t size = shape[axis];
  const int64_t inner = Product(shape, axis + 1, shape.size());
  ASSIGN_OR_RETURN(std::vector<R> results, Filled<R>(outer * length * inner));
  ASSIGN_OR_RETURN(std::vector<T> line, Filled<T>(size));
  ASSIGN_OR_RETURN(std::vector<R> result, Filled<R>(length));
  Pacer pacer;
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t i = 0; i < inner; ++i) {
      RETURN_IF_ERROR(pacer.ForEach(size, kMoveWork, [&](int64_t k) {
        line[k] = values[(o * size + k) * inner + i];
      }));
      RETURN_IF_ERROR(transform(line, result, pacer));
      RETURN_IF_ERROR(pacer.ForEach(length, kMoveWork, [&](int64_t k) {
        results[(o * length + k) * inner + i] = result[k];
      }));
    }
  }
  return results;
}

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_LINES_H_
