#include "server/scheduling/turn_control.h"

namespace inferry {

absl::Status TurnControl::Checkpoint() {
  PollIfDue();
  while (is_held_ && !is_stopped_ && std::this_thread::get_id() == owner_) {
    {
      std::unique_lock lock(mutex_);
      released_.wait_for(lock, kPollPause, [this] { return !is_held_; });
    }
    PollIfDue();
  }
  // Each of its jobs has an error of its own already.
  return is_stopped_ ? absl::CancelledError("the run was stopped")
                     : absl::OkStatus();
}

void TurnControl::Release() {
  const std::lock_guard lock(mutex_);
  is_held_ = false;
  released_.notify_one();
}

void TurnControl::PollIfDue() {
  const Clock::time_point now = now_();
  Clock::time_point due = next_poll_.load(std::memory_order_relaxed);
  if (now >= due && next_poll_.compare_exchange_strong(due, now + kPollPause))
    poll_();
}

}  // namespace inferry
