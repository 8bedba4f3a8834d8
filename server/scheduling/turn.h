// One batch, from when it is formed until it has run.

#ifndef SERVER_SCHEDULING_TURN_H_
#define SERVER_SCHEDULING_TURN_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "server/base/clock.h"
#include "server/scheduling/batch.h"
#include "server/scheduling/queued_job.h"
#include "server/scheduling/turn_control.h"

namespace inferry {

class ModelQueue;
struct Route;

// Thread-compatible.
struct Turn {
  // How long it has had a core.
  Clock::duration RunTime(Clock::time_point now) const {
    return now - start - held_time -
           (overtaker != nullptr ? now - overtaker->start : Clock::duration());
  }
  // In seconds. A batch that is late may well be as late again.
  double TimeLeft(Clock::time_point now) const {
    return std::abs(Seconds(expected - RunTime(now)));
  }

  TurnControl control;

  ModelQueue* queue = nullptr;
  Route* route = nullptr;
  BatchKey key;
  int64_t rows = 0;  // Each by its weight.
  std::vector<Slice> slices;
  std::vector<JobPtr> jobs;  // The owner of each slice.
  int width = 0;

  Clock::time_point start;
  Clock::duration expected = {};
  int busy_at_start = 0;  // Of the queue's workers.
  // Runs compare only under an even load: every worker with a batch of its own,
  // or none but this one. The count that shows a change is noted at the start.
  enum class Load : uint8_t { kUneven, kFull, kAlone };
  Load load = Load::kUneven;
  uint64_t changes = 0;

  bool is_on_spare = false;
  // The turns that give way to this one, and that this one gives way to.
  Turn* overtaken = nullptr;
  Turn* overtaker = nullptr;
  Clock::time_point held_until;    // At the latest.
  Clock::duration held_time = {};  // Without the present spell.

  // How it went.
  Clock::duration cost = {};  // Zero unless it succeeded in one piece.
  bool found_broken = false;
  JobTimes times;
  BatchStamp stamp;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_TURN_H_
