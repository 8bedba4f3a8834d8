// A dense row-major array in host memory.

#ifndef ENGINE_TENSOR_TENSOR_H_
#define ENGINE_TENSOR_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/dtype.h"
#include "engine/tensor/shape.h"

namespace inferry {

inline constexpr size_t kTensorAlignment = 64;

// Uninitialised memory aligned to kTensorAlignment.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateAligned(size_t bytes);

class DeferredData;

// Copies share their data, so a tensor is written only by its maker, before it
// is handed on. After that any thread may read it.
class Tensor {
 public:
  // An f32 tensor of shape [0].
  Tensor() = default;

  // A tensor over `data`, which must hold the shape's elements. Pass an
  // aliasing pointer with no owner to borrow memory.
  Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> data)
      : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

  // One whose elements are read when they are needed. See tensor/deferred.h.
  explicit Tensor(std::shared_ptr<DeferredData> deferred);

  // These fail on a bad shape or when memory runs out.
  static absl::StatusOr<Tensor> Uninitialized(DType dtype, Shape shape);
  static absl::StatusOr<Tensor> Zeros(DType dtype, Shape shape);
  // Copies little-endian elements, first checking their length.
  static absl::StatusOr<Tensor> FromBytes(DType dtype, Shape shape,
                                          absl::string_view bytes);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return ElementCount(shape_); }
  size_t byte_size() const { return size() * SizeOf(dtype_); }

  const std::byte* bytes() const {
    return deferred_ == nullptr ? data_.get() : Settled().data_.get();
  }
  std::byte* mutable_bytes() { return data_.get(); }

  // T must be the C++ type of dtype().
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes()), static_cast<size_t>(size())};
  }
  template <typename T>
  std::span<T> mutable_values() {
    return {reinterpret_cast<T*>(mutable_bytes()), static_cast<size_t>(size())};
  }

  // The same data under a shape with as many elements.
  Tensor Reshaped(Shape shape) const {
    Tensor view = {dtype_, std::move(shape), data_};
    view.deferred_ = deferred_;
    return view;
  }
  // Rows [begin, begin + count) of the first axis, sharing the data.
  Tensor Rows(int64_t begin, int64_t count) const;

  // Null for most.
  DeferredData* deferred() const { return deferred_.get(); }
  // The same for tensors that start at the same data. It reads nothing.
  const void* identity() const {
    return deferred_ != nullptr ? static_cast<void*>(deferred()) : data_.get();
  }

 private:
  const Tensor& Settled() const;

  DType dtype_ = DType::kF32;
  Shape shape_ = {0};
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<DeferredData> deferred_;  // In place of `data_`.
};

// Joins tensors that differ only in their first size. One part is not copied.
absl::StatusOr<Tensor> JoinRows(std::span<const Tensor> parts);

// `whole` has the type of `part`, and room for a whole number of it.
void FillWithCopies(const Tensor& part, Tensor& whole);

// "f32[1, 3, 224, 224]".
std::string TypeString(const Tensor& tensor);

}  // namespace inferry

#endif  // ENGINE_TENSOR_TENSOR_H_
