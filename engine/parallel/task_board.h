// Where the threads of a team take the tasks of one loop after another, and
// meet at the end of each, on atomics alone.

#ifndef ENGINE_PARALLEL_TASK_BOARD_H_
#define ENGINE_PARALLEL_TASK_BOARD_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/base/checkpoint.h"

namespace inferry {

// Each seat starts on its own stretch of the tasks, so that successive loops
// give a thread the rows it has in cache, and then takes what the others have
// left. A loop waits for its tasks and not for the threads, so one that is
// absent or late holds nothing up.
//
// One thread, the owner, posts, awaits and closes. The rest is thread-safe.
class TaskBoard {
 public:
  using Body = absl::FunctionRef<void(int64_t)>;

  static constexpr int64_t kMaxTasks = int64_t{1} << 30;
  static constexpr int64_t kClosed = -1;

  explicit TaskBoard(int seats) : stretches_(seats) {}

  // `body` must live until Await returns. It runs under the caller's control.
  void Post(int64_t count, const Body& body);
  void Await();
  void Close() { loops_ = kClosed; }

  // How many have been posted, or kClosed.
  int64_t loops() const { return loops_; }

  // Runs tasks until none is left, or until one ends while `recall` is set.
  // That may be null.
  void Work(int seat, const std::atomic<bool>* recall);

 private:
  // Its end, and below that its next task. In one word, so that a late thread
  // either gets a task of the loop that is under way, or nothing.
  struct alignas(64) Stretch {
    std::atomic<uint64_t> tasks = 0;
  };

  // Returns false if it was recalled.
  bool WorkOn(Stretch& stretch, const std::atomic<bool>* recall);
  void Report(int64_t finished);

  std::vector<Stretch> stretches_;

  alignas(64) std::atomic<int64_t> loops_ = 0;
  // Only a thread that holds a task reads these two.
  const Body* body_ = nullptr;
  RunControl* control_ = nullptr;

  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  std::atomic<bool> owner_sleeps_ = false;
  std::mutex mutex_;
  std::condition_variable finished_;
};

}  // namespace inferry

#endif  // ENGINE_PARALLEL_TASK_BOARD_H_
