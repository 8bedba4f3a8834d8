#include "engine/tensor/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "engine/tensor/batch_axes.h"
#include "engine/tensor/deferred.h"

namespace inferry {

absl::StatusOr<std::shared_ptr<std::byte>> AllocateAligned(size_t bytes) {
  const size_t rounded = (bytes / kTensorAlignment + 1) * kTensorAlignment;
  ASSIGN_OR_RETURN(Reservation reservation, ReserveTensor(rounded));
  // Not aligned_alloc, since the server has its own of this one.
  void* memory = nullptr;
  if (posix_memalign(&memory, kTensorAlignment, rounded) != 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", bytes, " bytes"));
  }
  return Holding(std::move(reservation),
                 {static_cast<std::byte*>(memory), std::free});
}

absl::StatusOr<Tensor> Tensor::Uninitialized(DType dtype, Shape shape) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  ASSIGN_OR_RETURN(auto data, AllocateAligned(count * SizeOf(dtype)));
  return Tensor(dtype, std::move(shape), std::move(data));
}

absl::StatusOr<Tensor> Tensor::Zeros(DType dtype, Shape shape) {
  ASSIGN_OR_RETURN(Tensor tensor, Uninitialized(dtype, std::move(shape)));
  std::fill_n(tensor.mutable_bytes(), tensor.byte_size(), std::byte{0});
  return tensor;
}

absl::StatusOr<Tensor> Tensor::FromBytes(DType dtype, Shape shape,
                                         absl::string_view bytes) {
  ASSIGN_OR_RETURN(const int64_t count, CheckedElementCount(shape));
  if (bytes.size() != count * SizeOf(dtype)) {
    return Invalid(NameOf(dtype), ToString(shape), " takes ",
                   count * SizeOf(dtype), " bytes, but the data has ",
                   bytes.size());
  }
  ASSIGN_OR_RETURN(Tensor tensor, Uninitialized(dtype, std::move(shape)));
  std::copy(bytes.begin(), bytes.end(),
            reinterpret_cast<char*>(tensor.mutable_bytes()));
  if (dtype == DType::kBool) {
    for (uint8_t& flag : tensor.mutable_values<uint8_t>()) flag = flag != 0;
  }
  return tensor;
}

Tensor Tensor::Rows(int64_t begin, int64_t count) const {
  const size_t row_bytes = Product(shape_, 1, shape_.size()) * SizeOf(dtype_);
  Shape shape = shape_;
  shape[0] = count;
  const auto& data = deferred_ == nullptr ? data_ : Settled().data_;
  return {dtype_, std::move(shape),
          std::shared_ptr<std::byte>(data, data.get() + begin * row_bytes)};
}

Tensor::Tensor(std::shared_ptr<DeferredData> deferred)
    : dtype_(deferred->dtype()),
      shape_(deferred->shape()),
      deferred_(std::move(deferred)) {}

// Only loads meet deferred tensors, and those catch what is thrown.
const Tensor& Tensor::Settled() const {
  const absl::StatusOr<const Tensor*> settled = deferred_->Settle();
  if (settled.ok()) return **settled;
  if (absl::IsResourceExhausted(settled.status())) throw std::bad_alloc();
  throw std::runtime_error(std::string(settled.status().message()));
}

void FillWithCopies(const Tensor& part, Tensor& whole) {
  for (size_t at = 0; at < whole.byte_size(); at += part.byte_size())
    std::memcpy(whole.mutable_bytes() + at, part.bytes(), part.byte_size());
}

absl::StatusOr<Tensor> JoinRows(std::span<const Tensor> parts) {
  return JoinAlong(0, parts);
}

std::string TypeString(const Tensor& tensor) {
  return absl::StrCat(NameOf(tensor.dtype()), ToString(tensor.shape()));
}

}  // namespace inferry
