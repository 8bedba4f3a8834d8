// What one model's batches cost, and so how large the next should be.

#ifndef SERVER_SCHEDULING_BATCH_COSTS_H_
#define SERVER_SCHEDULING_BATCH_COSTS_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>

#include "server/base/clock.h"
#include "server/scheduling/batch_key.h"
#include "server/scheduling/latest_costs.h"

namespace inferry {

// Climbs to the cheapest power of two for each shape of row, and keeps trying
// the sizes beside it, among those that are within the bound on time. It holds
// a bounded number of shapes. Thread-compatible.
class BatchCosts {
 public:
  // A batch takes no longer than this on one core, or than twice one row.
  static constexpr std::chrono::milliseconds kLongestBatch{250};

  // How many rows, from 1 to `limit`, the next batch of `key` may take. Until
  // batches have been timed, it goes by `row_time`, unless that is zero.
  int64_t NextSize(const BatchKey& key, int64_t limit,
                   Clock::duration row_time);

  // A batch ran on a single core.
  void Record(const BatchKey& key, int64_t rows, Clock::duration cost);

 private:
  // By BucketOfRows.
  static constexpr int kBuckets = 6;

  struct Shape {
    std::array<LatestCosts, kBuckets> buckets;  // Of one row.
    int64_t turns = 0;
  };

  // The largest bucket that is within the bound on time, or is worth a trial.
  static int LargestBucket(const Shape& shape);
  // Nothing if no bucket up to `top` has a cost yet.
  static std::optional<int> NextBucket(Shape& shape, int top);

  std::map<BatchKey, Shape> shapes_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_BATCH_COSTS_H_
