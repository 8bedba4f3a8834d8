// Notices when a part of the server that should keep going has stopped.

#ifndef SERVER_BASE_WATCHDOG_H_
#define SERVER_BASE_WATCHDOG_H_

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "server/base/clock.h"

namespace inferry {

// Thread-safe.
class Watchdog {
 public:
  using Now = std::function<Clock::time_point()>;

  // A part beats it about once a second or more, for as long as it is well.
  class Pulse {
   public:
    Pulse(std::string fault, const Now& now)
        : fault_(std::move(fault)), now_(now), last_beat_(now()) {}

    void Beat() { last_beat_ = now_(); }
    Clock::duration Silence() const { return now_() - last_beat_.load(); }
    const std::string& fault() const { return fault_; }

   private:
    const std::string fault_;
    const Now& now_;
    std::atomic<Clock::time_point> last_beat_;
  };

  explicit Watchdog(Clock::duration patience, Now now = Clock::now)
      : patience_(patience), now_(std::move(now)) {}

  // `fault` says what its silence means. It lives as long as the watchdog.
  Pulse& Watch(std::string fault) {
    const std::lock_guard lock(mutex_);
    return pulses_.emplace_back(std::move(fault), now_);
  }

  // That of the first pulse which has been silent for longer than the patience.
  std::optional<std::string> FindFault() const {
    const std::lock_guard lock(mutex_);
    for (const Pulse& pulse : pulses_) {
      if (pulse.Silence() > patience_) return pulse.fault();
    }
    return std::nullopt;
  }

 private:
  const Clock::duration patience_;
  const Now now_;
  mutable std::mutex mutex_;
  std::deque<Pulse> pulses_;
};

}  // namespace inferry

#endif  // SERVER_BASE_WATCHDOG_H_
