// A job from when it is submitted until it has finished.

#ifndef SERVER_SCHEDULING_QUEUED_JOB_H_
#define SERVER_SCHEDULING_QUEUED_JOB_H_

#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/base/clock.h"
#include "server/scheduling/job.h"

namespace inferry {

// What waiting rows will cost, in WorkCosts' seconds. A large job goes to the
// back after each batch, so only its next one holds up those behind it.
struct Demand {
  void Add(const Demand& other, double times = 1) {
    next_batches += times * other.next_batches;
    all += times * other.all;
  }
  double later_batches() const { return all - next_batches; }

  double next_batches = 0;
  double all = 0;
};

// Thread-compatible.
struct QueuedJob {
  bool waiting() const { return !groups.empty(); }
  // The lowest goes first.
  std::pair<uint64_t, bool> rank() const { return {priority, is_deferred}; }

  Job job;
  size_t bytes = 0;
  Clock::time_point submitted;
  uint64_t priority = 0;
  Clock::time_point timeout = Clock::time_point::max();
  bool is_deferred = false;
  // For one with no deadline: when its first batch must have started.
  Clock::time_point start_by = Clock::time_point::max();
  Demand demand;
  // The rows that no batch has taken yet.
  std::list<RowGroup> groups;
  int64_t next_row = 0;
  std::list<std::shared_ptr<QueuedJob>>::iterator place;  // While it waits.
  int running_slices = 0;
  absl::Status status;
};

using JobPtr = std::shared_ptr<QueuedJob>;

// Jobs that are over, to be finished once the scheduler's lock is released.
using EndedJobs = std::vector<JobPtr>;

}  // namespace inferry

#endif  // SERVER_SCHEDULING_QUEUED_JOB_H_
