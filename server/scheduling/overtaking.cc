#include "server/scheduling/overtaking.h"

#include <algorithm>
#include <utility>

#include "server/scheduling/model_queue.h"

namespace inferry {
namespace {

constexpr double kTimesShorter = 4;
// Waiting for a shorter batch than this costs less than changing threads.
constexpr double kLeastLongTime = 0.01;
// For a model whose only runs so far have not ended.
constexpr double kUntimedRowTime = 0.025;

double LengthOf(const Turn& turn, Clock::time_point now) {
  return Seconds(std::max(turn.expected, turn.RunTime(now)));
}

}  // namespace

bool IsMuchShorter(double short_time, double long_time) {
  return long_time >= std::max(kLeastLongTime, kTimesShorter * short_time);
}

bool GivesWayTo(const Turn& running, const ModelQueue& queue, double time,
                Clock::time_point now) {
  // Else a model's next row would overtake its own batches.
  const int64_t parts = running.queue == &queue ? running.rows : 1;
  return IsMuchShorter(time,
                       LengthOf(running, now) / static_cast<double>(parts));
}

Overtaking FindOvertaking(const Executor& executor, const ModelQueue& queue,
                          double row_time, Clock::time_point now) {
  if (executor.spares == nullptr) return {};
  int own_spares = 0;
  int overstayers = 0;
  for (const Turn* turn : executor.running) {
    if (!turn->is_on_spare) continue;
    own_spares += turn->queue == &queue ? 1 : 0;
    overstayers += turn->overtaken == nullptr ? 1 : 0;
  }
  // Runs that only looked short must leave spares for those that are.
  const int half = executor.spares->size() / 2;
  const bool is_scarce = overstayers >= half;
  if (row_time == 0) {
    // One batch is enough to learn what a model costs.
    if (is_scarce || own_spares > 0) return {};
    if (queue.running_batches() > 0) row_time = kUntimedRowTime;
  }
  if (own_spares >= (is_scarce ? 1 : std::min(half, executor.max_busy_workers)))
    return {};

  Overtaking best;
  for (Turn* const turn : executor.running) {
    if (turn->overtaker != nullptr || !GivesWayTo(*turn, queue, row_time, now))
      continue;
    const double longest = LengthOf(*turn, now) / kTimesShorter;
    const double time = std::min(
        longest, longest + Seconds(turn->RunTime(now) - turn->held_time));
    if (time >= row_time && time > best.time) best = {turn, time};
  }
  return best;
}

void Overtake(Executor& executor, Turn& overtaker, const Overtaking& chance) {
  Turn& held = *chance.turn;
  overtaker.overtaken = &held;
  held.overtaker = &overtaker;
  held.held_until = overtaker.start + DurationOf(chance.time);
  held.control.Hold();
  ++executor.giving_way;
}

void EndHold(Executor& executor, Turn& held, Clock::time_point now) {
  Turn* const overtaker = std::exchange(held.overtaker, nullptr);
  if (overtaker == nullptr) return;
  overtaker->overtaken = nullptr;
  held.held_time += now - overtaker->start;
  held.control.Release();
  --executor.giving_way;
}

}  // namespace inferry
