// How long one model's batches take on one context, and so where the next will
// finish first.

#ifndef SERVER_SCHEDULING_FINISH_TIMES_H_
#define SERVER_SCHEDULING_FINISH_TIMES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "server/base/clock.h"
#include "server/scheduling/batch_key.h"
#include "server/scheduling/latest_costs.h"

namespace inferry {

// It holds a bounded number of shapes. Thread-compatible.
class RunTimes {
 public:
  // Seconds for `rows` of `key`. 0 for a shape that has not been timed lately,
  // so that the context gets a turn.
  double Estimate(const BatchKey& key, int64_t rows,
                  Clock::time_point now) const;

  void OnStart(const BatchKey& key, Clock::time_point now);
  void Record(const BatchKey& key, int64_t rows, Clock::duration elapsed);

 private:
  // By BucketOfRows.
  static constexpr int kBuckets = 7;

  struct Shape {
    std::array<LatestCosts, kBuckets> buckets;  // Of one row.
    Clock::time_point last_start;
    int64_t turns = 0;
  };

  std::map<BatchKey, Shape> shapes_;
};

// What one context would do with the rows that wait, in seconds.
struct Offer {
  bool is_free = false;
  double wait = 0;  // Until it is free.
  double next_batch = 0;
  double all_rows = 0;
};

// The offer that finishes all the rows first. While that one is busy, one that
// is free and would finish a batch before then. Ties go to a free one, and then
// to the earlier.
size_t ChooseOffer(std::span<const Offer> offers);

}  // namespace inferry

#endif  // SERVER_SCHEDULING_FINISH_TIMES_H_
