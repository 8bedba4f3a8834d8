// Keeps one step of an ensemble to its max_inflight_requests.

#ifndef SERVER_SERVABLES_ENSEMBLE_STEP_GATE_H_
#define SERVER_SERVABLES_ENSEMBLE_STEP_GATE_H_

#include <cstddef>
#include <functional>
#include <list>
#include <mutex>

#include "absl/status/statusor.h"
#include "server/base/clock.h"
#include "server/base/ticket.h"

namespace inferry {

// Thread-safe.
class StepGate {
 public:
  // Is told whether it had to wait for its place, or why it gets none.
  using Go = std::function<void(absl::StatusOr<bool> has_waited)>;

  explicit StepGate(size_t places) : free_places_(places) {}

  // Calls `go` once: here, or from a later call, by priority and then in order.
  // `caller` lasts until then.
  void Enter(const Caller& caller, Go go);
  // For each place that was given.
  void Leave();
  // Turns away those who are cancelled or have waited too long.
  void Sweep(Clock::time_point now, Clock::duration max_queue_time);

 private:
  struct Waiter {
    const Caller* caller;
    Clock::time_point since;
    Go go;
  };

  std::mutex mutex_;
  size_t free_places_;
  std::list<Waiter> waiting_;
  bool is_advancing_ = false;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_ENSEMBLE_STEP_GATE_H_
