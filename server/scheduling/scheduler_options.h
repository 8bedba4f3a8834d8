// The scheduler's limits and clocks. A plain value.

#ifndef SERVER_SCHEDULING_SCHEDULER_OPTIONS_H_
#define SERVER_SCHEDULING_SCHEDULER_OPTIONS_H_

#include <chrono>
#include <cstddef>
#include <functional>

#include "server/base/clock.h"

namespace inferry {

class Workers;

struct SchedulerOptions {
  size_t max_waiting_jobs = 1024;  // For each model.
  // The inputs of its waiting and running jobs, if it has more than one.
  size_t max_bytes_per_model = size_t{1} << 30;
  // For a job with no deadline, where its model states no timeout.
  Clock::duration max_queue_time = std::chrono::seconds(10);
  Clock::duration stall_time = std::chrono::minutes(2);
  // The most rows in a batch of a model that has never been timed.
  int untimed_rows = 2;
  // For comparisons. Where they are above 0, a batch takes up to this many rows
  // whatever it costs, and there are this many workers for each batch.
  int fixed_rows = 0;
  int fixed_width = 0;
  // Threads beside the workers, on which short batches overtake long ones.
  // With a fixed width, none does.
  Workers* spares = nullptr;
  std::function<Clock::time_point()> now = Clock::now;
  std::function<Clock::duration()> thread_time = ThreadCpuTime;
  // Asks for a call of Wake at that time; without it, no job waits for others.
  // Called under the scheduler's lock.
  std::function<void(Clock::time_point)> wake_at;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_SCHEDULER_OPTIONS_H_
