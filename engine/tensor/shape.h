// Concrete tensor shapes. All functions are thread-safe.

#ifndef ENGINE_TENSOR_SHAPE_H_
#define ENGINE_TENSOR_SHAPE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

// Sizes from the outermost axis to the innermost. Data is always row-major.
using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;

// The number of elements, or an error if a size is negative or the shape is
// past kMaxRank or kMaxElements. Use it on any shape that comes from outside.
absl::StatusOr<int64_t> CheckedElementCount(const Shape& shape);

// The product of shape[begin, end), for a shape that has passed that check.
int64_t Product(const Shape& shape, size_t begin, size_t end);
inline int64_t ElementCount(const Shape& shape) {
  return Product(shape, 0, shape.size());
}

// Row-major strides, in elements.
Shape StridesOf(const Shape& shape);

// "[1, 3, 224, 224]".
std::string ToString(const Shape& shape);

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace inferry

#endif  // ENGINE_TENSOR_SHAPE_H_
