// What embedders of pictures and of texts share. Thread-safe.

#ifndef ENGINE_BASE_EMBEDDING_H_
#define ENGINE_BASE_EMBEDDING_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/base/status.h"

namespace inferry {

struct EmbedOptions {
  // InvalidArgument unless they suit vectors of `size` values.
  absl::Status Check(int64_t size) const {
    if (dimensions >= 0 && dimensions <= size) return absl::OkStatus();
    return Invalid("`dimensions` must be from 1 to ", size, ", not ",
                   dimensions);
  }

  std::optional<bool> normalize;  // Unset does as the model's files say.
  int dimensions = 0;             // To keep, before normalising. 0 keeps all.
};

template <typename Number>
void ScaleToUnitLength(std::vector<Number>& values) {
  constexpr double kLeastLength = 1e-12;  // As in PyTorch.
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double length = std::max(std::sqrt(squares), kLeastLength);
  for (Number& value : values) value = static_cast<Number>(value / length);
}

}  // namespace inferry

#endif  // ENGINE_BASE_EMBEDDING_H_
