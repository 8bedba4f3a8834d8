// Where a kernel finds a tensor's elements. Plain values; thread-safe.

#ifndef ENGINE_BACKENDS_GPU_KERNELS_VIEW_H_
#define ENGINE_BACKENDS_GPU_KERNELS_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/tensor/dtype.h"
#include "engine/tensor/shape.h"

namespace inferry::gpu {

// Memory whose address is known only in a run. It starts at a multiple of 16.
struct Place {
  enum Kind : uint8_t { kNone, kInput, kOutput, kScratch, kTable, kFault };

  Kind kind = kNone;
  int index = 0;      // Among the inputs or the tables.
  size_t offset = 0;  // In bytes.
};

struct View {
  static View Dense(Place place, DType dtype, const Shape& shape) {
    return {place, dtype, shape, StridesOf(shape)};
  }

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }
  bool IsDense() const;

  // Starting `elements` further on.
  View Moved(int64_t elements) const;
  // `count` places of `axis`, from `start` on.
  View Part(int axis, int64_t start, int64_t count) const;
  // Axes of size 1, and missing first ones, repeat to fill `to`.
  View Broadcast(const Shape& to) const;
  // With its last two axes exchanged.
  View Transposed() const;
  // For a dense view.
  View Reshaped(const Shape& to) const { return Dense(place, dtype, to); }

  Place place;
  DType dtype = DType::kF32;
  Shape shape;
  Shape strides;  // In elements.
};

// Gives `views`, which have one shape, the fewest axes that keep the order of
// their elements, and at least one.
void Collapse(std::span<View> views);

// The element types that kernels take.
constexpr bool IsSupported(DType dtype) {
  return dtype != DType::kF64 && dtype != DType::kU64;
}

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_KERNELS_VIEW_H_
