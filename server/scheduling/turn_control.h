// Stops a running batch, or holds it while another overtakes.

#ifndef SERVER_SCHEDULING_TURN_CONTROL_H_
#define SERVER_SCHEDULING_TURN_CONTROL_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/status/status.h"
#include "engine/base/checkpoint.h"
#include "server/base/clock.h"

namespace inferry {

// Thread-safe. Only the thread that made it is ever held: its helpers would
// keep it spinning.
class TurnControl final : public RunControl {
 public:
  static constexpr std::chrono::milliseconds kPollPause{5};

  // Checkpoints call `poll` about once in each kPollPause. `now` outlives this.
  TurnControl(const std::function<Clock::time_point()>& now,
              std::function<void()> poll)
      : now_(now), poll_(std::move(poll)), next_poll_(now() + kPollPause) {}

  absl::Status Checkpoint() override;

  void Stop() { is_stopped_ = true; }
  bool is_stopped() const { return is_stopped_; }

  // From its next checkpoint on.
  void Hold() { is_held_ = true; }
  void Release();

 private:
  void PollIfDue();

  const std::function<Clock::time_point()>& now_;
  const std::function<void()> poll_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<Clock::time_point> next_poll_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<bool> is_held_ = false;
  std::mutex mutex_;
  std::condition_variable released_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_TURN_CONTROL_H_
