// The engine's threads: one pool serves every model and picture decoding.

#ifndef ENGINE_PARALLEL_THREAD_POOL_H_
#define ENGINE_PARALLEL_THREAD_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace inferry {

// Thread-safe. Idle workers spin briefly, then sleep. Jobs and loop bodies must
// not throw.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(int threads);

  // Finishes the jobs already scheduled, then joins the workers.
  ~ThreadPool();

  int size() const;

  // Runs `job` on a worker, in order of arrival. Never blocks.
  void Schedule(std::function<void()> job);

  // Calls body(i) once for each i in [0, count) on at most `width` threads, and
  // returns when all are done. The caller is one of those threads and idle
  // workers are the rest, so a job or another loop may call it, and a busy pool
  // only makes it narrower.
  void ParallelFor(int64_t count, int width,
                   absl::FunctionRef<void(int64_t)> body);

 private:
  class Workers;

  ThreadPool();

  std::unique_ptr<Workers> workers_;
};

}  // namespace inferry

#endif  // ENGINE_PARALLEL_THREAD_POOL_H_
