#include "server/scheduling/width_costs.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace inferry {
namespace {

// A trial may take twice as long, so they are too few to reach the 99th
// percentile.
constexpr int64_t kTurnsPerTrial = 128;

}  // namespace

int WidthCosts::NextWidth(const BatchKey& key, int64_t rows) {
  const auto found = shapes_.find({key, rows});
  if (found == shapes_.end()) return threads_;
  Shape& shape = found->second;
  const int narrowest = HalvingsOf(1);
  int best = 0;
  for (int halvings = 1; halvings <= narrowest; ++halvings) {
    const std::optional<double> cost = shape.by_halvings[halvings].Cost();
    if (cost && cost < shape.by_halvings[best].Cost()) best = halvings;
  }
  if (++shape.turns % kTurnsPerTrial != 0) return threads_ >> best;
  const int narrower = std::min(best + 1, narrowest);
  const bool tries_narrower =
      !shape.by_halvings[narrower].Cost() ||
      (narrower != best && shape.turns / kTurnsPerTrial % 2 == 0);
  return threads_ >> (tries_narrower || best == 0 ? narrower : best - 1);
}

void WidthCosts::Record(const BatchKey& key, int64_t rows, int width,
                        Clock::duration elapsed) {
  if (elapsed <= Clock::duration::zero()) return;
  AmongBusiest(shapes_, {key, rows})
      .by_halvings[HalvingsOf(width)]
      .Add(Seconds(elapsed));
}

int WidthCosts::HalvingsOf(int width) const {
  const int halvings = std::bit_width(static_cast<unsigned>(threads_)) -
                       std::bit_width(static_cast<unsigned>(width));
  return std::min(halvings, kWidths - 1);
}

}  // namespace inferry
