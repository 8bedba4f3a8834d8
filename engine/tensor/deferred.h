// Weights that stay in their file while a model loads.
//
// Such a tensor knows how to make any part of itself: from the file, or from
// other tensors, as when a pass transposes or scales it. So weights are packed
// a part at a time, and not read at all if their packed form is in the cache.
// Code that asks for its bytes() settles it: it is then in memory, whole.
//
// Thread-safe.

#ifndef ENGINE_TENSOR_DEFERRED_H_
#define ENGINE_TENSOR_DEFERRED_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/base/digest.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A smaller tensor is not worth deferring.
inline constexpr size_t kLeastDeferredBytes = size_t{64} << 10;

// All elements whose index on one axis is in a range.
struct TensorPart {
  int axis = 0;
  int64_t begin = 0;
  int64_t count = 0;
};

// The deferred tensors of one load.
class DeferredSet {
 public:
  // Settles those that are still in use, so that none needs its file any more.
  absl::Status SettleAll();

 private:
  friend class DeferredData;

  std::mutex mutex_;
  std::vector<std::weak_ptr<DeferredData>> members_;  // The oldest first.
};

class DeferredData {
 public:
  using MakePart = std::function<absl::StatusOr<Tensor>(TensorPart)>;

  // `digest` must differ for other elements, given the same files.
  static Tensor Make(DType dtype, Shape shape, const Digest& digest,
                     std::shared_ptr<DeferredSet> set, MakePart make);
  // The result of `operation` on `operands`, which `make` holds. Empty if none
  // of those is deferred, or if the result is too small or too dear to make
  // again.
  static std::optional<Tensor> Derive(DType dtype, Shape shape,
                                      const Digest& operation,
                                      std::span<const Tensor> operands,
                                      MakePart make);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Digest& digest() const { return digest_; }

  absl::StatusOr<Tensor> Read(TensorPart part);
  // Makes all of it, and keeps that.
  absl::StatusOr<const Tensor*> Settle();

 private:
  DeferredData() = default;

  DType dtype_ = DType::kF32;
  Shape shape_;
  Digest digest_;
  size_t work_ = 0;  // The bytes that are made on the way to all of it.
  std::shared_ptr<DeferredSet> set_;

  std::mutex mutex_;
  std::shared_ptr<const MakePart> make_;  // Null once it is settled.
  Tensor settled_;
};

// These take any tensor.

// Of its type and its elements, or for a deferred one of how they are made.
Digest DigestOf(const Tensor& tensor);

// These two settle it only if it was reshaped across the part's bounds.
absl::StatusOr<Tensor> ReadPart(const Tensor& tensor, TensorPart part);
absl::StatusOr<Tensor> ReadWhole(const Tensor& tensor);

// About the size of the parts that ForEachPart reads.
size_t PartBytesOf(const Tensor& tensor);
// Gives `use` the rows of the first axis in order. Each part but the last has
// a multiple of `unit` rows.
absl::Status ForEachPart(
    const Tensor& tensor, int64_t unit,
    absl::FunctionRef<absl::Status(const Tensor& rows)> use);

}  // namespace inferry

#endif  // ENGINE_TENSOR_DEFERRED_H_
