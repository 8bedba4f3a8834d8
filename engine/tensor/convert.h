// Reading and writing a tensor of any element type as plain numbers.
//
// T is float, double, int64_t or uint64_t. Conversions round floats to the
// nearest even, truncate and saturate from float to integer (NaN gives 0), wrap
// between integers, and give true for anything but zero. Thread-safe.

#ifndef ENGINE_TENSOR_CONVERT_H_
#define ENGINE_TENSOR_CONVERT_H_

#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Every element, converted to T.
template <typename T>
std::vector<T> ToVector(const Tensor& tensor);

// Overwrites `tensor`, which has as many elements as `values`.
template <typename T>
void Store(std::span<const T> values, Tensor& tensor);

// A new tensor of `values`. Fails if their number does not fit `shape`.
template <typename T>
absl::StatusOr<Tensor> MakeTensor(DType dtype, Shape shape,
                                  const std::vector<T>& values);

// `tensor` with elements of `dtype`; the same data if it has them already.
absl::StatusOr<Tensor> ConvertTo(DType dtype, const Tensor& tensor);

}  // namespace inferry

#endif  // ENGINE_TENSOR_CONVERT_H_
