// TFLite's requantization, which rounds twice. A network amplifies one level's
// difference into its whole rounding noise, so only the same bits agree with
// it. Thread-safe.

#ifndef ENGINE_GRAPH_FIXED_POINT_H_
#define ENGINE_GRAPH_FIXED_POINT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// (sum + bias) * multiplier / 2^31 with ties up, then / 2^shift with ties away
// from zero.
inline int32_t FixedPointSteps(int32_t sum, int32_t bias, int32_t multiplier,
                               int32_t shift) {
  const auto total = static_cast<int32_t>(int64_t{sum} + bias);
  const int64_t high = (int64_t{total} * multiplier + (1 << 30)) >> 31;
  const int64_t half = int64_t{1} << shift >> 1;
  return static_cast<int32_t>((high + half - (high < 0 && shift > 0 ? 1 : 0)) >>
                              shift);
}

// Each is by output channel.
struct FixedPoint {
  std::vector<int32_t> bias;
  std::vector<int32_t> multipliers;
  std::vector<int32_t> shifts;
};

// An IntegerConv asks for this by f64 scales, in place of f32. It gets it if
// its first rounding sends ties away and follows no activation but a clamp, its
// bias is a whole number of sums, and a sum is less than a step.
std::optional<FixedPoint> FixedPointOf(const op::IntegerConv& op,
                                       const Tensor& scales,
                                       const Tensor& bias);

// The levels of that first rounding. Null if there are none.
const Quantization* FirstRounding(const op::IntegerConv& op);

}  // namespace inferry

#endif  // ENGINE_GRAPH_FIXED_POINT_H_
