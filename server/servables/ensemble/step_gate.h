// Keeps one step of an ensemble to its max_inflight_requests.

#ifndef SERVER_SERVABLES_ENSEMBLE_STEP_GATE_H_
#define SERVER_SERVABLES_ENSEMBLE_STEP_GATE_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>

namespace inferry {

// Thread-safe.
class StepGate {
 public:
  static constexpr size_t kMostWaiting = 1024;

  explicit StepGate(size_t places) : free_places_(places) {}

  // Calls `go` once there is a place: here, or from a later call. False, and
  // never calls it, if too many wait.
  bool Enter(std::function<void()> go);
  // For each `go` that was called.
  void Leave();

 private:
  void Advance(std::unique_lock<std::mutex> lock);

  std::mutex mutex_;
  size_t free_places_;
  std::deque<std::function<void()>> waiting_;
  bool is_advancing_ = false;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_ENSEMBLE_STEP_GATE_H_
