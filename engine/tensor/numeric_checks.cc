#include "engine/tensor/numeric_checks.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/tensor/convert.h"

namespace inferry {

bool AllFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float x) { return std::isfinite(x); });
}

SquaredError SquaredErrorOf(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> a = ToVector<double>(actual);
  const std::vector<double> b = ToVector<double>(expected);
  SquaredError sums;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(b[i])) sums.norm += b[i] * b[i];
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double gap = a[i] - b[i];
    sums.error += std::isnan(gap) ? INFINITY : gap * gap;
    ++sums.unequal;
  }
  return sums;
}

}  // namespace inferry
