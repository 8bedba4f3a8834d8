#include "server/scheduling/batch_costs.h"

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

// Twice the rows are tried only after a batch that took this share of the
// bound.
constexpr double kTriedBelow = 0.75;

int64_t FirstSize(int64_t limit, Clock::duration row_time) {
  if (row_time <= Clock::duration::zero()) return limit;
  if (row_time > BatchCosts::kLongestBatch) return 1;
  const uint64_t fit = std::max<int64_t>(kFirstBatchTime / row_time, 2);
  return std::min(static_cast<int64_t>(std::bit_floor(fit)), limit);
}

}  // namespace

int64_t BatchCosts::NextSize(const BatchKey& key, int64_t limit,
                             Clock::duration row_time) {
  const auto found = shapes_.find(key);
  if (found == shapes_.end()) return FirstSize(limit, row_time);
  Shape& shape = found->second;
  const int top = std::min(BucketOfRows(limit), LargestBucket(shape));
  limit = std::min(int64_t{1} << top, limit);
  const std::optional<int> bucket = NextBucket(shape, top);
  return bucket ? std::min(int64_t{1} << *bucket, limit)
                : FirstSize(limit, row_time);
}

void BatchCosts::Record(const BatchKey& key, int64_t rows,
                        Clock::duration cost) {
  if (cost <= Clock::duration::zero() || BucketOfRows(rows) >= kBuckets) return;
  AmongBusiest(shapes_, key)
      .buckets[BucketOfRows(rows)]
      .Add(Seconds(cost) / static_cast<double>(rows));
}

int BatchCosts::LargestBucket(const Shape& shape) {
  std::optional<double> bound;
  for (int bucket = 0; bucket < kBuckets; ++bucket) {
    const std::optional<double> row = shape.buckets[bucket].Cost();
    if (!row) continue;
    const double time = *row * (1 << bucket);
    if (!bound) bound = std::max(Seconds(kLongestBatch), 2 * *row);
    if (time > *bound) return bucket - 1;
    const bool next_is_timed =
        bucket + 1 < kBuckets && shape.buckets[bucket + 1].Cost();
    if (!next_is_timed && time > kTriedBelow * *bound) return bucket;
  }
  return kBuckets - 1;
}

std::optional<int> BatchCosts::NextBucket(Shape& shape, int top) {
  constexpr double kUnknown = std::numeric_limits<double>::infinity();
  ++shape.turns;
  std::array<double, kBuckets> costs = {};
  int cheapest = 0;
  for (int bucket = 0; bucket <= top; ++bucket) {
    costs[bucket] = shape.buckets[bucket].Cost().value_or(kUnknown);
    if (costs[bucket] < costs[cheapest]) cheapest = bucket;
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
  // While too few rows wait to fill that bucket, this takes them all.
  const int above = std::min(cheapest + 1, top);
  return costs[above] == kUnknown ? above : chosen;
}

}  // namespace inferry
