// Visiting every element of a shape, in row-major order.

#ifndef ENGINE_BACKENDS_REFERENCE_WALK_H_
#define ENGINE_BACKENDS_REFERENCE_WALK_H_

#include <cstdint>
#include <cstring>
#include <utility>

#include "engine/base/pacer.h"
#include "engine/tensor/tensor.h"

namespace inferry::reference {

// Holds a position in `shape`, and the offset of that position in an array with
// other strides. Not thread-safe.
class Walk {
 public:
  Walk(Shape shape, Shape strides, int64_t start = 0)
      : shape_(std::move(shape)),
        strides_(std::move(strides)),
        position_(shape_.size()),
        offset_(start) {}
  explicit Walk(const Shape& shape) : Walk(shape, StridesOf(shape)) {}

  // Walks `shape`, with offsets into an array of `smaller` broadcast to it.
  static Walk Broadcasting(const Shape& smaller, const Shape& shape) {
    Shape strides = StridesOf(smaller);
    for (size_t i = 0; i < smaller.size(); ++i) {
      if (smaller[i] == 1) strides[i] = 0;
    }
    return {shape, strides};
  }

  const Shape& position() const { return position_; }
  int64_t offset() const { return offset_; }

  // Returns the offset and moves on; after the last element, to the first.
  int64_t Next() {
    const int64_t current = offset_;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      position_[axis] = 0;
    }
    return current;
  }

 private:
  Shape shape_;
  Shape strides_;
  Shape position_;
  int64_t offset_;
};

// Copies runs of elements between two tensors of one element type.
class Copier {
 public:
  Copier(const Tensor& from, Tensor& to)
      : from_(from.bytes()),
        to_(to.mutable_bytes()),
        size_(SizeOf(to.dtype())) {}

  void operator()(int64_t from, int64_t to, int64_t count = 1) const {
    // Folding a model's weights is mostly this case, which the compiler
    // inlines.
    if (count * size_ == sizeof(float)) {
      std::memcpy(to_ + to * size_, from_ + from * size_, sizeof(float));
    } else if (count > 0) {
      std::memcpy(to_ + to * size_, from_ + from * size_, count * size_);
    }
  }

  // The same for a run that may be long.
  absl::Status Paced(int64_t from, int64_t to, int64_t count,
                     Pacer& pacer) const {
    return pacer.ForRanges(count, 2, [&](int64_t begin, int64_t end) {
      (*this)(from + begin, to + begin, end - begin);
    });
  }

 private:
  const std::byte* from_;
  std::byte* to_;
  size_t size_;
};

inline absl::Status CopyAll(const Tensor& from, Tensor& to) {
  Pacer pacer;
  return Copier(from, to).Paced(0, 0, to.size(), pacer);
}

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_WALK_H_
