// Checks of the numbers in tensors. Thread-safe.

#ifndef ENGINE_TENSOR_NUMERIC_CHECKS_H_
#define ENGINE_TENSOR_NUMERIC_CHECKS_H_

#include <cstdint>
#include <span>

#include "engine/tensor/tensor.h"

namespace inferry {

bool AllFinite(std::span<const float> values);

// The two sums of a relative L2 error. Equal infinities agree, as do two NaNs.
struct SquaredError {
  double error = 0;  // Infinite for any other NaN or infinity.
  double norm = 0;   // Of the expected values that are finite.
  int64_t unequal = 0;
};

// The tensors have equally many elements.
SquaredError SquaredErrorOf(const Tensor& actual, const Tensor& expected);

}  // namespace inferry

#endif  // ENGINE_TENSOR_NUMERIC_CHECKS_H_
