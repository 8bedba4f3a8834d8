// What one model's rows cost the server as it really runs: with decoding and
// replies, and with whatever else takes the cores.

#ifndef SERVER_SCHEDULING_WORK_COSTS_H_
#define SERVER_SCHEDULING_WORK_COSTS_H_

#include <cstdint>
#include <limits>
#include <map>

#include "server/base/clock.h"
#include "server/scheduling/batch_key.h"

namespace inferry {

// Costs are in seconds of the whole server: a batch that took 6 ms beside two
// others cost 2 ms. Their sum is then the time that a queue takes. It holds a
// bounded number of shapes. Thread-compatible.
class WorkCosts {
 public:
  // A row of `units` cost `row_cost` at load, which is 0 if it was not timed.
  WorkCosts(double row_cost, int64_t units)
      : load_cost_(row_cost), load_units_(units) {}

  // The recent mean for a row of `key`. For a new key, that of the nearest in
  // size, scaled by their cost units. 0 if nothing is known.
  double Usual(const BatchKey& key, Clock::time_point now) const {
    return Scaled(key, now, std::numeric_limits<double>::infinity());
  }
  // The same, but scaled up no further than is fairly sure.
  double Hopeful(const BatchKey& key, Clock::time_point now) const {
    return Scaled(key, now, /*most=*/4);
  }
  // Usual, for the cheapest key.
  double Cheapest(Clock::time_point now) const {
    return shapes_.empty() ? load_cost_ : Usual(cheapest_, now);
  }

  // No less than this for `rows`, in batches of up to `rows_per_batch`.
  double AtLeast(const BatchKey& key, int64_t rows, int64_t rows_per_batch,
                 Clock::time_point now) const;

  // Whether Usual has moved far from what it was when this last said so.
  bool Record(const BatchKey& key, int64_t rows, double cost,
              Clock::time_point now);

  // The same for a run that was stopped. That can only raise a cost that is
  // known, and only so far: it may have been one that would never end.
  bool RecordStopped(const BatchKey& key, int64_t rows, double cost,
                     Clock::time_point now);

 private:
  // Of recent batches, weighted by their rows.
  struct Mean {
    void Add(int64_t more_rows, double more_cost);
    double OfRow() const { return cost / rows; }

    double cost = 0;
    double rows = 0;
  };

  struct Shape {
    Mean mean;
    double announced = 0;
    // The batch whose rows were the cheapest ever.
    double least = std::numeric_limits<double>::infinity();
    int64_t rows_of_least = 1;
    Clock::time_point last_run;
    int64_t turns = 0;
  };

  double Scaled(const BatchKey& key, Clock::time_point now, double most) const;

  const double load_cost_;
  const int64_t load_units_;
  std::map<BatchKey, Shape> shapes_;
  BatchKey cheapest_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_WORK_COSTS_H_
