#include "server/servables/ensemble/step_gate.h"

#include <utility>
#include <vector>

#include "server/base/overload.h"

namespace inferry {
namespace {

constexpr size_t kMostWaiting = 1024;

absl::Status CheckWanted(const Caller& caller, Clock::time_point now) {
  if (now >= caller.deadline)
    return absl::DeadlineExceededError("the deadline passed in the queue");
  return caller.cancelled && caller.cancelled() ? CancelledByCaller()
                                                : absl::OkStatus();
}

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
  waiting_.push_back({&caller, Clock::now(), std::move(go)});
}

void StepGate::Leave() {
  std::unique_lock lock(mutex_);
  ++free_places_;
  // One thread at a time, so that steps which fail at once do not nest.
  if (std::exchange(is_advancing_, true)) return;
  while (free_places_ > 0 && !waiting_.empty()) {
    const absl::Status wanted =
        CheckWanted(*waiting_.front().caller, Clock::now());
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
    absl::Status wanted = CheckWanted(caller, now);
    if (caller.deadline == Clock::time_point::max() && !caller.pace &&
        now - next->since > max_queue_time) {
      wanted.Update(Overloaded(Overload::kQueueTime,
                               "the request has waited for --max-queue-ms",
                               now - next->since));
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
