#include "server/scheduling/queue_policy.h"

#include <algorithm>
#include <chrono>
#include <iterator>

namespace inferry {

Clock::duration Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kLongest = std::chrono::years(1);
  return std::chrono::microseconds(std::min<uint64_t>(count, kLongest.count()));
}

Clock::duration PriorityPolicy::TimeoutFor(uint64_t asked) const {
  const bool is_shorter =
      asked > 0 && (timeout_microseconds == 0 || asked < timeout_microseconds);
  return Microseconds(
      takes_shorter_timeouts && is_shorter ? asked : timeout_microseconds);
}

uint64_t QueuePolicy::PriorityOf(uint64_t asked) const {
  return asked == 0 || asked > priorities ? default_priority : asked;
}

const PriorityPolicy& QueuePolicy::PolicyAt(uint64_t priority) const {
  const auto found = policy_by_priority.find(priority);
  return found == policy_by_priority.end() ? default_policy : found->second;
}

bool QueuePolicy::Suffices(int64_t rows) const {
  return rows >= (preferred_rows.empty() ? max_rows : *preferred_rows.begin());
}

int64_t QueuePolicy::BatchSizeFor(int64_t rows) const {
  const auto larger = preferred_rows.upper_bound(rows);
  if (larger != preferred_rows.begin()) return *std::prev(larger);
  return max_delay > Clock::duration::zero() ? max_rows : 0;
}

}  // namespace inferry
