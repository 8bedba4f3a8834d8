// From logits to probabilities. Thread-safe.

#ifndef ENGINE_VISION_PROBABILITIES_H_
#define ENGINE_VISION_PROBABILITIES_H_

#include <algorithm>
#include <cmath>
#include <span>

namespace inferry {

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

}  // namespace inferry

#endif  // ENGINE_VISION_PROBABILITIES_H_
