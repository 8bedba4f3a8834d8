// How long work is stopped, and made to give way, from outside.
//
//   const RunScope scope(&control);
//   outputs = network.Run(inputs);  // Ends early once `control` says so.

#ifndef ENGINE_BASE_CHECKPOINT_H_
#define ENGINE_BASE_CHECKPOINT_H_

#include "absl/status/status.h"

namespace inferry {

// Thread-safe: every thread that works on a run asks it.
class RunControl {
 public:
  virtual ~RunControl() = default;

  // An error ends the run, and every later call gives it too. It is quick,
  // unless it holds the calling thread for a while to let other work pass.
  virtual absl::Status Checkpoint() = 0;
};

// While it lives, the calling thread's work is under `control`, or with null
// under none. So are the threads that help it in a ParallelFor.
class RunScope {
 public:
  explicit RunScope(RunControl* control);
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;
  ~RunScope();

  // The calling thread's control, or null.
  static RunControl* Current();

 private:
  RunControl* const outer_;
};

// Asks the calling thread's control. OK if it has none.
absl::Status Checkpoint();

}  // namespace inferry

#endif  // ENGINE_BASE_CHECKPOINT_H_
