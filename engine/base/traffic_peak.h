// Whether heavy traffic has passed. Until it has, the heap that it frees is
// soon used again, and giving that back would only cost page faults.

#ifndef ENGINE_BASE_TRAFFIC_PEAK_H_
#define ENGINE_BASE_TRAFFIC_PEAK_H_

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace inferry {

// Not thread-safe.
class TrafficPeak {
 public:
  using Clock = std::chrono::steady_clock;

  // Less than this is no peak.
  static constexpr size_t kHeavyBytes = size_t{32} << 20;

  explicit TrafficPeak(Clock::duration patience) : patience_(patience) {}

  // Takes the bytes that requests hold now. True if they have stayed under half
  // of their peak for the time of `patience`.
  bool HasPassed(size_t bytes, Clock::time_point now) {
    peak_ = std::max(peak_, bytes);
    if (bytes >= std::max(peak_ / 2, kHeavyBytes)) ends_at_ = now + patience_;
    if (now < ends_at_) return false;
    peak_ = 0;
    return true;
  }

 private:
  Clock::duration patience_;
  size_t peak_ = 0;
  Clock::time_point ends_at_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_TRAFFIC_PEAK_H_
