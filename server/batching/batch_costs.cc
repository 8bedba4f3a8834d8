#include "server/batching/batch_costs.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>

namespace inferry {
namespace {

// A larger batch keeps its first request waiting, so it must save this much.
constexpr double kMargin = 1.02;
// The machine and the traffic change, so a neighbour gets one turn in this
// many.
constexpr int64_t kTurnsPerTrial = 16;
// Until traffic has shown what pays, a batch should take no longer than this.
constexpr std::chrono::milliseconds kFirstBatchTime(100);

}  // namespace

int64_t BatchCosts::NextSize(const std::string& key, int64_t limit) {
  const auto found = shapes_.find(key);
  if (found == shapes_.end()) return FirstSize(limit);
  const std::optional<int> level =
      NextLevel(found->second, std::min(LevelOfRows(limit), kLevels - 1));
  return level ? std::min(int64_t{1} << *level, limit) : FirstSize(limit);
}

void BatchCosts::Record(const std::string& key, int64_t rows,
                        Clock::duration cost) {
  if (cost <= Clock::duration::zero() || LevelOfRows(rows) >= kLevels) return;
  AmongBusiest(shapes_, key)
      .levels[LevelOfRows(rows)]
      .Add(Seconds(cost) / static_cast<double>(rows));
}

int64_t BatchCosts::FirstSize(int64_t limit) const {
  if (row_cost_ <= Clock::duration::zero()) return limit;
  const uint64_t fit = std::max<int64_t>(kFirstBatchTime / row_cost_, 2);
  return std::min(static_cast<int64_t>(std::bit_floor(fit)), limit);
}

std::optional<int> BatchCosts::NextLevel(Shape& shape, int top) {
  constexpr double kUnknown = std::numeric_limits<double>::infinity();
  ++shape.turns;
  std::array<double, kLevels> costs = {};
  int cheapest = 0;
  for (int level = 0; level <= top; ++level) {
    costs[level] = shape.levels[level].Cost().value_or(kUnknown);
    if (costs[level] < costs[cheapest]) cheapest = level;
  }
  if (costs[cheapest] == kUnknown) return std::nullopt;
  int chosen = 0;
  while (costs[chosen] > costs[cheapest] * kMargin) ++chosen;

  const int below = std::max(chosen - 1, 0);
  if (costs[below] == kUnknown) return below;
  if (shape.turns % kTurnsPerTrial == 0) {
    const int64_t trial = shape.turns / kTurnsPerTrial;
    return trial % 2 == 0 && chosen > 0 ? below : std::min(chosen + 1, top);
  }
  // Gains too small to count one by one may add up, so look past the cheapest.
  // While too few rows wait to fill that level, this takes them all.
  const int above = std::min(cheapest + 1, top);
  return costs[above] == kUnknown ? above : chosen;
}

}  // namespace inferry
