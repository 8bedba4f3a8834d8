// The engine's threads: one pool serves every model and picture decoding.

#ifndef ENGINE_PARALLEL_THREAD_POOL_H_
#define ENGINE_PARALLEL_THREAD_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace inferry {

// Thread-safe. Jobs and loop bodies must not throw.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  // What a worker does when it runs out of work.
  enum class Idling : uint8_t {
    kSpin,   // Spins briefly, then sleeps, so that it catches the next step.
    kSleep,  // Sleeps at once: for threads that have no core of their own.
  };

  // Every worker takes jobs, but one helps with a loop, or spins, only while no
  // more than `cores` are at work: it would take another's core.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(
      int threads, Idling idling = Idling::kSpin, int cores = kMaxThreads);

  // Finishes the jobs already scheduled, then joins the workers.
  ~ThreadPool();

  int size() const;
  // The most threads that share one loop.
  int cores() const;

  // Runs `job` on a worker, in order of arrival and under no RunControl. Never
  // blocks.
  void Schedule(std::function<void()> job);

  // Calls body(i) once for each i in [0, count), on at most `width` threads at
  // a time, and returns when all are done. The caller is one of those threads
  // and idle workers are the rest, so any thread may call it, and a busy pool
  // only makes it narrower. A worker leaves between two calls for a job that
  // has no other, and comes back afterwards.
  //
  // Every call is under the caller's RunControl, which it is for `body` to ask.
  void ParallelFor(int64_t count, int width,
                   absl::FunctionRef<void(int64_t)> body);

 private:
  class Workers;

  ThreadPool(Idling idling, int cores);

  std::unique_ptr<Workers> workers_;
};

}  // namespace inferry

#endif  // ENGINE_PARALLEL_THREAD_POOL_H_
