// The constant filters of an IntegerConv. Thread-compatible.

#ifndef ENGINE_BACKENDS_CPU_INT8_FILTERS_H_
#define ENGINE_BACKENDS_CPU_INT8_FILTERS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/graph/graph.h"

namespace inferry::cpu {

struct Filters {
  // Empty unless the filters and their zero points are constant, and there are
  // some.
  static std::optional<Filters> Of(const Graph& graph, const Node& node);

  // The next two need it. Packed filters from the cache do without.
  absl::Status ReadWeights();
  std::span<const int16_t> of(int64_t output) const {
    return std::span(weights).subspan(output * taps * depth, taps * depth);
  }
  // The most that a sum can be, whatever the input and its zero point.
  int64_t LargestSum() const;

  int64_t outputs;
  int64_t taps;
  int64_t depth;  // The input channels of one group.
  int64_t groups;
  Tensor levels;
  Tensor zeros;
  std::vector<int16_t> weights;  // The levels less their zero points.
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_INT8_FILTERS_H_
