// Applying a function to each line along one axis. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_LINES_H_
#define ENGINE_BACKENDS_REFERENCE_LINES_H_

#include <cstdint>
#include <vector>

#include "engine/tensor/shape.h"

namespace inferry::reference {

// Replaces each line of `values` along `axis` with transform(line), a vector of
// R with `length` elements.
template <typename R, typename T, typename Transform>
std::vector<R> MapLines(const std::vector<T>& values, const Shape& shape,
                        int axis, int64_t length, const Transform& transform) {
  const int64_t outer = Product(shape, 0, axis);
  const int64_t size = shape[axis];
  const int64_t inner = Product(shape, axis + 1, shape.size());
  std::vector<R> results(outer * length * inner);
  std::vector<T> line(size);
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t i = 0; i < inner; ++i) {
      for (int64_t k = 0; k < size; ++k)
        line[k] = values[(o * size + k) * inner + i];
      const std::vector<R> result = transform(line);
      for (int64_t k = 0; k < length; ++k)
        results[(o * length + k) * inner + i] = result[k];
    }
  }
  return results;
}

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_LINES_H_
