#include "server/scheduling/finish_times.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

namespace inferry {
namespace {

// A context that lost once may have been disturbed.
constexpr std::chrono::seconds kStaleAfter(30);

}  // namespace

double RunTimes::Estimate(const BatchKey& key, int64_t rows,
                          Clock::time_point now) const {
  const auto found = shapes_.find(key);
  if (found == shapes_.end() || now - found->second.last_start > kStaleAfter) {
    return 0;
  }
  // A row costs no more than in a smaller batch, and a batch no more than a
  // larger one.
  std::optional<double> least;
  for (int bucket = 0; bucket < kBuckets; ++bucket) {
    const std::optional<double> row = found->second.buckets[bucket].Cost();
    if (!row) continue;
    const int64_t count =
        bucket > BucketOfRows(rows) ? int64_t{1} << bucket : rows;
    const double bound = *row * static_cast<double>(count);
    if (bucket == BucketOfRows(rows)) return bound;
    least = std::min(least.value_or(bound), bound);
  }
  return least.value_or(0);
}

void RunTimes::OnStart(const BatchKey& key, Clock::time_point now) {
  Shape& shape = AmongBusiest(shapes_, key);
  shape.last_start = now;
  ++shape.turns;
}

void RunTimes::Record(const BatchKey& key, int64_t rows,
                      Clock::duration elapsed) {
  AmongBusiest(shapes_, key)
      .buckets[std::min(BucketOfRows(rows), kBuckets - 1)]
      .Add(Seconds(elapsed) / static_cast<double>(rows));
}

size_t ChooseOffer(std::span<const Offer> offers) {
  const auto best =
      std::ranges::min_element(offers, {}, [](const Offer& offer) {
        return std::pair(offer.wait + offer.all_rows, !offer.is_free);
      });
  const auto stand_in =
      std::ranges::min_element(offers, {}, [](const Offer& offer) {
        return std::pair(!offer.is_free, offer.next_batch);
      });
  const bool helps = !best->is_free && stand_in->is_free &&
                     stand_in->next_batch < best->wait + best->all_rows;
  return (helps ? stand_in : best) - offers.begin();
}

}  // namespace inferry
