// The CPU or one device, as the scheduler keeps track of it.

#ifndef SERVER_SCHEDULING_EXECUTOR_H_
#define SERVER_SCHEDULING_EXECUTOR_H_

#include <cstdint>
#include <vector>

#include "server/base/clock.h"
#include "server/scheduling/batch.h"

namespace inferry {

struct Turn;

// Thread-compatible.
struct Executor {
  // A batch that has overtaken another keeps a core once that one goes on. With
  // no spare left to overtake it on, an idle worker goes to work all the same.
  bool has_room() const {
    return busy_workers < max_busy_workers &&
           (busy_workers + busy_spares - giving_way < max_busy_workers ||
            busy_spares == spares->size());
  }

  Clock::duration BusyTimeAt(Clock::time_point now) const {
    return busy_time + (now - busy_changed) * busy_workers;
  }
  void AddBusyWorkers(int change, Clock::time_point now) {
    busy_time = BusyTimeAt(now);
    busy_changed = now;
    busy_workers += change;
  }

  Workers& workers;
  const bool is_device;
  const int max_busy_workers;
  // The threads of batches that overtake. With null, none does.
  Workers* const spares = nullptr;

  // Those that have been claimed count too.
  int busy_workers = 0;
  int busy_spares = 0;
  bool spare_is_coming = false;  // Claimed, and not yet at work.
  std::vector<Turn*> running;
  int giving_way = 0;  // Of those.

  // Of all workers together, until their count last changed.
  Clock::duration busy_time = {};
  Clock::time_point busy_changed;
  uint64_t idle_spells = 0;  // How often a worker has found nothing to do.
  uint64_t turns = 0;        // How many have started.
  // What a worker spends on each answer, after its batch.
  Clock::duration reply_time = {};
  // When a batch last started or ended, and whether work has been offered
  // since.
  Clock::time_point last_progress;
  bool is_wanted = false;
};

// A model on one executor.
struct Placement {
  Executor& executor;
  BatchTarget& target;
  RowCost row_cost;  // As timed at load.
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_EXECUTOR_H_
