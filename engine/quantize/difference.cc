#include "engine/quantize/difference.h"

#include <cmath>

#include "engine/tensor/numeric_checks.h"

namespace inferry::quantize {

double Difference(const Tensor& actual, const Tensor& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  const bool counts = !IsFloat(actual.dtype()) && !IsFloat(expected.dtype());
  const auto [error, norm, unequal] = SquaredErrorOf(actual, expected);
  if (unequal == 0) return 0;
  const auto size = static_cast<double>(actual.size());
  if (counts) return static_cast<double>(unequal) / size;
  // Against zeros alone, the error is absolute.
  return std::sqrt(error / (norm > 0 ? norm : size));
}

}  // namespace inferry::quantize
