// Tensors as vectors of wide numbers, and back, with checkpoints on the way.
// Each function fails only if the run is stopped. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_VALUES_H_
#define ENGINE_BACKENDS_REFERENCE_VALUES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry::reference {

// What a Pacer counts for an element that is converted, or put in new memory.
inline constexpr int64_t kMoveWork = 4;
// For one that is found by a Walk, or goes through a function such as exp.
inline constexpr int64_t kElementWork = 16;

// With zeros unless a `value` is given, which is slower.
template <typename T, typename... Value>
absl::StatusOr<std::vector<T>> Filled(int64_t count, Value... value) {
  std::vector<T> values;
  values.reserve(count);
  RETURN_IF_ERROR(Pacer().ForRanges(
      count, kMoveWork,
      [&](int64_t /*begin*/, int64_t end) { values.resize(end, value...); }));
  return values;
}

// As ToVector.
template <typename T>
absl::StatusOr<std::vector<T>> Load(const Tensor& tensor) {
  const int64_t count = tensor.size();
  if (count * kMoveWork < Pacer::kInterval) return ToVector<T>(tensor);
  const Tensor flat = tensor.Reshaped({count});
  std::vector<T> values;
  values.reserve(count);
  RETURN_IF_ERROR(
      Pacer().ForRanges(count, kMoveWork, [&](int64_t begin, int64_t end) {
        const std::vector<T> part = ToVector<T>(flat.Rows(begin, end - begin));
        values.insert(values.end(), part.begin(), part.end());
      }));
  return values;
}

// As Store.
template <typename T>
absl::Status Save(const std::vector<T>& values, Tensor& tensor) {
  const int64_t count = tensor.size();
  return Pacer().ForRanges(count, kMoveWork, [&](int64_t begin, int64_t end) {
    Tensor part = end - begin == count
                      ? tensor
                      : tensor.Reshaped({count}).Rows(begin, end - begin);
    Store<T>(std::span(values).subspan(begin, end - begin), part);
  });
}

// As MakeTensor, for as many values as `shape` takes. Memory may run out.
template <typename T>
absl::StatusOr<Tensor> SaveAs(DType dtype, const Shape& shape,
                              const std::vector<T>& values) {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Uninitialized(dtype, shape));
  RETURN_IF_ERROR(Save(values, tensor));
  return tensor;
}

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_VALUES_H_
