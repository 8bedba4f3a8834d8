// All that has been measured of one model's runs, and what follows from it:
// how long jobs will take, and where, how large and how wide a batch should be.

#ifndef SERVER_SCHEDULING_COST_MODEL_H_
#define SERVER_SCHEDULING_COST_MODEL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "server/base/clock.h"
#include "server/scheduling/batch_costs.h"
#include "server/scheduling/executor.h"
#include "server/scheduling/finish_times.h"
#include "server/scheduling/queued_job.h"
#include "server/scheduling/turn.h"
#include "server/scheduling/width_costs.h"
#include "server/scheduling/work_costs.h"

namespace inferry {

// A placement, with what has been measured of it.
struct Route : Placement {
  WidthCosts widths;
  BatchCosts sizes;
  RunTimes times;
  int64_t last_rows = 1;
  Clock::time_point rests_until;
};

// Costs are in WorkCosts' seconds. Thread-compatible.
class CostModel {
 public:
  // At least one.
  explicit CostModel(std::span<const Placement> placements);

  std::span<const Route> routes() const { return routes_; }
  // Sums a count over the model's executors.
  int Workers(auto count) const {
    int sum = 0;
    for (const Route& route : routes_) sum += route.executor.*count;
    return sum;
  }

  // With `is_hopeful`, sizes far past any that has run get the benefit of the
  // doubt, so that a job of that size is let in and measured.
  Demand DemandOf(const QueuedJob& job, Clock::time_point now,
                  bool is_hopeful = false) const;
  // The job cannot take less.
  double LeastTimeFor(const QueuedJob& job, Clock::time_point now) const;
  double CheapestRow(Clock::time_point now) const {
    return work_.Cheapest(now);
  }
  double last_batch() const { return last_batch_; }
  // Seconds for a row while every worker is busy. 0 if nothing is known.
  double RowTime(const BatchKey& key, Clock::time_point now) const;
  // Whether waking a worker would take longer than running the rows.
  bool IsTrivial(const RowGroup& group) const;

  // Where `rows` of `key` will finish first.
  Route& ChooseRoute(const BatchKey& key, int64_t rows, Clock::time_point now);
  // The most rows like `group` for a batch, when `rows` are there to take.
  int64_t BatchSize(Route& route, const RowGroup& group, int64_t rows,
                    int untimed_rows, Clock::time_point now) const;
  // How many of `room` more rows leave `turn` in time for `deadline`.
  int64_t RoomBefore(Clock::time_point deadline, const Turn& turn, int64_t room,
                     Clock::time_point now) const;

  // Sets the turn's expected time and its width, which is `fixed_width` if that
  // is above 0.
  void OnStart(Turn& turn, int fixed_width);
  // Whether costs have moved so far that demands should be estimated again.
  bool Learn(const Turn& turn, Clock::time_point now);

 private:
  std::vector<Route> routes_;
  WorkCosts work_;
  double last_batch_ = 0;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_COST_MODEL_H_
