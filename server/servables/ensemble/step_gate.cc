#include "server/servables/ensemble/step_gate.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/base/overload.h"

namespace inferry {
namespace {

constexpr size_t kMostWaiting = 1024;

}  // namespace

void StepGate::Enter(const Caller& caller, Go go) {
  std::unique_lock lock(mutex_);
  if (free_places_ > 0 && waiting_.empty()) {
    --free_places_;
    lock.unlock();
    return go(/*has_waited=*/false);
  }
  if (waiting_.size() >= kMostWaiting) {
    lock.unlock();
    return go(Overloaded(Overload::kQueueSize,
                         "too many requests wait for max_inflight_requests"));
  }
  // A priority of 0 asks nothing, and wraps round to the last place.
  const auto behind = std::ranges::find_if(waiting_, [&](const Waiter& other) {
    return other.caller->priority - 1 > caller.priority - 1;
  });
  waiting_.insert(behind, {&caller, Clock::now(), std::move(go)});
}

void StepGate::Leave() {
  std::unique_lock lock(mutex_);
  ++free_places_;
  // One thread at a time, so that steps which fail at once do not nest.
  if (std::exchange(is_advancing_, true)) return;
  while (free_places_ > 0 && !waiting_.empty()) {
    const absl::Status wanted =
        waiting_.front().caller->CheckWants(Clock::now());
    if (wanted.ok()) --free_places_;
    Go go = std::move(waiting_.front().go);
    waiting_.pop_front();
    lock.unlock();
    std::exchange(go,
                  nullptr)(wanted.ok() ? absl::StatusOr<bool>(true) : wanted);
    lock.lock();
  }
  is_advancing_ = false;
}

void StepGate::Sweep(Clock::time_point now, Clock::duration max_queue_time) {
  std::vector<std::pair<Go, absl::Status>> ended;
  std::unique_lock lock(mutex_);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const Caller& caller = *next->caller;
    absl::Status wanted = caller.CheckWants(now);
    if (caller.deadline == Clock::time_point::max() && !caller.pace &&
        now - next->since > max_queue_time) {
      wanted.Update(WaitedTooLong(now - next->since));
    }
    if (wanted.ok()) {
      ++next;
      continue;
    }
    ended.emplace_back(std::move(next->go), std::move(wanted));
    next = waiting_.erase(next);
  }
  lock.unlock();
  for (const auto& [go, fault] : ended) go(fault);
}

}  // namespace inferry
