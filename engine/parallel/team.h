// The threads that one run leases from a pool.

#ifndef ENGINE_PARALLEL_TEAM_H_
#define ENGINE_PARALLEL_TEAM_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/parallel/thread_pool.h"

namespace inferry {
namespace parallel {
struct Crew;
}  // namespace parallel

// Its owner and the workers that are idle in the owner's NUMA node, so a busy
// pool only makes it narrower. They join at its first loop and stay from one to
// the next. A worker leaves when no loop comes for a while, or between two
// tasks for a job that has no other, and comes back afterwards.
//
// Only one thread, its owner, uses it. Any thread may be one.
class Team {
 public:
  // At most `width` threads at a time.
  Team(ThreadPool& pool, int width);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  // What work should be cut for. It does not change.
  int width() const { return width_; }

  // Calls body(i) once for each i in [0, count), and returns when all are done.
  // Every call is under the owner's RunControl, which it is for `body` to ask.
  // `body` must not throw. A loop that it starts on this team is not shared.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body);

 private:
  parallel::Workers& workers_;
  const int width_;
  std::shared_ptr<parallel::Crew> crew_;
  bool is_sharing_ = false;
};

// While it lives, the calling thread runs its teams' tasks alone and times
// each. A benchmark replays them on more threads than the machine has.
class TaskLog {
 public:
  using Clock = std::chrono::steady_clock;

  struct Loop {
    Clock::time_point start;
    std::vector<Clock::duration> tasks;
  };

  TaskLog();
  TaskLog(const TaskLog&) = delete;
  TaskLog& operator=(const TaskLog&) = delete;
  ~TaskLog();

  const std::vector<Loop>& loops() const { return loops_; }

 private:
  friend class Team;

  void Run(int64_t count, absl::FunctionRef<void(int64_t)> body);

  std::vector<Loop> loops_;
};

}  // namespace inferry

#endif  // ENGINE_PARALLEL_TEAM_H_
