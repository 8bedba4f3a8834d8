// What a model's config asks of its queue. The defaults ask nothing.

#ifndef SERVER_SCHEDULING_QUEUE_POLICY_H_
#define SERVER_SCHEDULING_QUEUE_POLICY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>

#include "server/base/clock.h"

namespace inferry {

// For the jobs of one priority. A limit of 0 is none.
struct PriorityPolicy {
  // The longest wait for a job that asks for `asked`.
  Clock::duration TimeoutFor(uint64_t asked) const;

  uint64_t timeout_microseconds = 0;
  bool takes_shorter_timeouts = true;
  // Whether a job past its timeout goes behind the others, or else fails.
  bool defers = false;
  size_t max_jobs = 0;
};

// A plain value. A limit of 0 is none.
struct QueuePolicy {
  // For a job that asks for `asked`. The lowest goes first.
  uint64_t PriorityOf(uint64_t asked) const;
  const PriorityPolicy& PolicyAt(uint64_t priority) const;

  // Whether so many waiting rows need not wait for more.
  bool Suffices(int64_t rows) const;
  // How many of them the next batch takes, or 0 to leave that to the scheduler.
  int64_t BatchSizeFor(int64_t rows) const;

  int64_t max_rows = 0;
  int max_running_batches = 0;
  std::set<int64_t> preferred_rows;
  Clock::duration max_delay = {};  // For which rows may wait for others.

  uint64_t priorities = UINT64_MAX;
  uint64_t default_priority = UINT64_MAX;
  PriorityPolicy default_policy;
  std::map<uint64_t, PriorityPolicy> policy_by_priority;
};

// Saturates at a year, so that it can be added to any time.
Clock::duration Microseconds(uint64_t count);

}  // namespace inferry

#endif  // SERVER_SCHEDULING_QUEUE_POLICY_H_
