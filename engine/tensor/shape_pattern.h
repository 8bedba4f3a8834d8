// Comparisons of shapes that may have open sizes. Thread-safe.

#ifndef ENGINE_TENSOR_SHAPE_PATTERN_H_
#define ENGINE_TENSOR_SHAPE_PATTERN_H_

#include <algorithm>
#include <cstdint>

#include "engine/tensor/data_desc.h"
#include "engine/tensor/shape.h"

namespace inferry {

// Whether `shape` has the sizes that `pattern` does not leave open.
inline bool Fits(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t size, int64_t wanted) {
    return wanted == kOpenSize || size == wanted;
  });
}

// Whether some shape fits both.
inline bool MayBeEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) {
    return x == y || x == kOpenSize || y == kOpenSize;
  });
}

}  // namespace inferry

#endif  // ENGINE_TENSOR_SHAPE_PATTERN_H_
