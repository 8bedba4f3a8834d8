// From logits to probabilities, and their ranking. Thread-safe.

#ifndef ENGINE_BASE_PROBABILITIES_H_
#define ENGINE_BASE_PROBABILITIES_H_

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace inferry {

// Rounding, to 8 bits too, may take one a little past 0 or 1.
inline bool IsProbability(float x) { return x >= -0.01F && x <= 1.03F; }

inline float Sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

inline void SoftmaxInPlace(std::span<float> values) {
  if (values.empty()) return;
  const float largest = std::ranges::max(values);
  double sum = 0;
  for (float& value : values) {
    value = std::exp(value - largest);
    sum += value;
  }
  for (float& value : values) value = static_cast<float>(value / sum);
}

// The indices of the `count` highest of `size` scores, none of which is NaN.
// Best first; ties keep their order.
template <typename ScoreAt>
std::vector<size_t> RankBest(size_t size, size_t count, const ScoreAt& score) {
  std::vector<size_t> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  count = std::min(count, size);
  std::partial_sort(indices.begin(), indices.begin() + count, indices.end(),
                    [&](size_t a, size_t b) {
                      return score(a) != score(b) ? score(a) > score(b) : a < b;
                    });
  indices.resize(count);
  return indices;
}

}  // namespace inferry

#endif  // ENGINE_BASE_PROBABILITIES_H_
