#include "server/scheduling/cost_model.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace inferry {
namespace {

constexpr std::chrono::microseconds kTrivialRunTime(50);
// A broken device fails at once, which would look like finishing first.
constexpr std::chrono::seconds kRestAfterFailure(5);
// One batch varies more than a queue does, and a late one is late for many.
constexpr double kBatchTimeMargin = 2;

WorkCosts FirstCosts(std::span<const Placement> placements) {
  // What one core took says nothing of a device beside it.
  if (placements.size() > 1) return {0, 1};
  const Placement& sole = placements.front();
  return {Seconds(sole.row_cost.time) / sole.executor.workers.size(),
          sole.row_cost.units};
}

}  // namespace

CostModel::CostModel(std::span<const Placement> placements)
    : work_(FirstCosts(placements)) {
  for (const Placement& each : placements)
    routes_.push_back({each, WidthCosts(each.executor.workers.widest_team())});
}

Demand CostModel::DemandOf(const QueuedJob& job, Clock::time_point now,
                           bool is_hopeful) const {
  Demand sum;
  const RowGroup& first = job.groups.front();
  int64_t like_first = 0;  // Rows in the groups that may join its batch.
  bool may_join = true;
  const auto cost_of = [&](const BatchKey& key) {
    return is_hopeful ? work_.Hopeful(key, now) : work_.Usual(key, now);
  };
  const double row = cost_of(first.key);
  for (const RowGroup& group : job.groups) {
    may_join &=
        &group == &first || (first.key.merges && group.key == first.key);
    if (may_join) like_first += group.load();
    sum.all += (may_join ? row : cost_of(group.key)) *
               static_cast<double>(group.load());
  }
  const double batch =
      row * static_cast<double>(std::min(
                like_first, std::max(first.rows_per_batch, first.weight)));
  const double longest =
      Seconds(BatchCosts::kLongestBatch) / Workers(&Executor::max_busy_workers);
  sum.next_batches = std::min(
      batch, std::max(longest, 2 * row * static_cast<double>(first.weight)));
  return sum;
}

double CostModel::LeastTimeFor(const QueuedJob& job,
                               Clock::time_point now) const {
  const bool has_device = Workers(&Executor::is_device) > 0;
  double least = 0;
  for (const RowGroup& group : job.groups) {
    least += work_.AtLeast(
        group.key, group.load(),
        has_device ? DeviceBatchSize(INT64_MAX, group) : group.rows_per_batch,
        now);
  }
  return least;
}

double CostModel::RowTime(const BatchKey& key, Clock::time_point now) const {
  return work_.Usual(key, now) * Workers(&Executor::max_busy_workers);
}

bool CostModel::IsTrivial(const RowGroup& group) const {
  const RowCost& row = routes_.front().row_cost;
  return routes_.size() == 1 && row.time > Clock::duration::zero() &&
         group.key.merges && group.key.units <= row.units &&
         group.rows <= kTrivialRunTime / row.time;
}

// Claims play no part, so that a claimed worker comes to the same choice.
Route& CostModel::ChooseRoute(const BatchKey& key, int64_t rows,
                              Clock::time_point now) {
  if (routes_.size() == 1) return routes_.front();
  std::vector<Offer> offers;
  for (const Route& route : routes_) {
    const Executor& executor = route.executor;
    Offer& offer = offers.emplace_back(Offer{
        .is_free = std::ssize(executor.running) < executor.max_busy_workers,
        .next_batch =
            route.times.Estimate(key, std::min(rows, route.last_rows), now),
        .all_rows = route.times.Estimate(key, rows, now)});
    if (!offer.is_free) {
      offer.wait = INFINITY;
      for (const Turn* turn : executor.running)
        offer.wait = std::min(offer.wait, turn->TimeLeft(now));
    }
    if (now < route.rests_until) offer.next_batch = offer.all_rows = INFINITY;
  }
  return routes_[ChooseOffer(offers)];
}

int64_t CostModel::BatchSize(Route& route, const RowGroup& group, int64_t rows,
                             int untimed_rows, Clock::time_point now) const {
  const RowCost& at_load = route.row_cost;
  const Clock::duration row_time =
      at_load.time > Clock::duration::zero() && at_load.units == group.key.units
          ? at_load.time
          : DurationOf(RowTime(group.key, now));
  const bool is_timed = row_time > Clock::duration::zero();
  if (!route.executor.is_device) {
    const int64_t limit =
        is_timed ? group.rows_per_batch
                 : std::min<int64_t>(group.rows_per_batch, untimed_rows);
    // The time of a batch of texts depends on their lengths more than on its
    // size, so comparing sizes would mislead; and more tokens never cost more.
    if (is_timed && group.key.kind == RowKind::kTexts)
      return std::clamp<int64_t>(BatchCosts::kLongestBatch / row_time, 1,
                                 limit);
    return route.sizes.NextSize(group.key, limit, row_time);
  }
  const int64_t most =
      is_timed ? std::max<int64_t>(BatchCosts::kLongestBatch / row_time, 2)
               : untimed_rows;
  return DeviceBatchSize(std::min(rows, most), group);
}

int64_t CostModel::RoomBefore(Clock::time_point deadline, const Turn& turn,
                              int64_t room, Clock::time_point now) const {
  if (deadline == Clock::time_point::max()) return room;
  const double row_time = work_.Usual(turn.key, now) *
                          Workers(&Executor::busy_workers) * kBatchTimeMargin;
  if (row_time == 0) return room;
  const double more =
      Seconds(deadline - now) / row_time - static_cast<double>(turn.rows);
  // For one that is late anyway, a small batch would only cost more.
  if (more < 0) return room;
  return static_cast<int64_t>(std::min(more, static_cast<double>(room)));
}

void CostModel::OnStart(Turn& turn, int fixed_width) {
  Route& route = *turn.route;
  turn.busy_at_start = std::max(Workers(&Executor::busy_workers), 1);
  last_batch_ =
      work_.Usual(turn.key, turn.start) * static_cast<double>(turn.rows);
  turn.expected = DurationOf(last_batch_ * turn.busy_at_start);
  route.last_rows = turn.rows;
  if (routes_.size() > 1) {
    turn.expected =
        DurationOf(route.times.Estimate(turn.key, turn.rows, turn.start));
    route.times.OnStart(turn.key, turn.start);
  }

  const Executor& executor = route.executor;
  if (executor.is_device) return;
  turn.width = fixed_width;
  if (!turn.key.merges) return;
  if (executor.busy_workers == executor.workers.size()) {
    turn.load = Turn::Load::kFull;
    turn.changes = executor.idle_spells;
  } else if (executor.busy_workers + executor.busy_spares == 1 &&
             turn.width == 0) {
    turn.load = Turn::Load::kAlone;
    turn.changes = executor.turns;
    turn.width = route.widths.NextWidth(turn.key, turn.rows);
  }
}

bool CostModel::Learn(const Turn& turn, Clock::time_point now) {
  Route& route = *turn.route;
  const Executor& executor = route.executor;
  if (turn.load == Turn::Load::kFull && turn.changes == executor.idle_spells) {
    route.sizes.Record(turn.key, turn.rows, turn.cost);
  } else if (turn.load == Turn::Load::kAlone &&
             turn.changes == executor.turns) {
    route.widths.Record(turn.key, turn.rows, turn.width, turn.cost);
  }
  if (turn.found_broken) route.rests_until = now + kRestAfterFailure;

  const bool is_whole = turn.cost > Clock::duration::zero();
  if (!is_whole && !turn.control.is_stopped()) return false;
  const Clock::duration time = turn.RunTime(now);
  const double busy =
      (turn.busy_at_start + std::max(Workers(&Executor::busy_workers), 1)) /
      2.0;
  const double cost =
      Seconds(time + executor.reply_time * std::ssize(turn.slices)) / busy;
  if (!is_whole) return work_.RecordStopped(turn.key, turn.rows, cost, now);
  if (routes_.size() > 1) route.times.Record(turn.key, turn.rows, time);
  return work_.Record(turn.key, turn.rows, cost, now);
}

}  // namespace inferry
