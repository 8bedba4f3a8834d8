// The engine's pool as the scheduler's workers. Thread-safe.

#ifndef SERVER_SCHEDULING_POOL_WORKERS_H_
#define SERVER_SCHEDULING_POOL_WORKERS_H_

#include <functional>
#include <utility>

#include "engine/parallel/thread_pool.h"
#include "server/scheduling/batch.h"

namespace inferry {

class PoolWorkers : public Workers {
 public:
  explicit PoolWorkers(ThreadPool& pool) : PoolWorkers(pool, pool) {}
  // Batches run on `threads`, and share out their loops to `pool`.
  PoolWorkers(ThreadPool& threads, ThreadPool& pool)
      : threads_(threads), pool_(pool) {}

  int size() const override { return threads_.size(); }

  void Schedule(std::function<void()> work) override {
    threads_.Schedule(std::move(work));
  }

  void ParallelFor(int64_t count,
                   absl::FunctionRef<void(int64_t)> body) override {
    pool_.ParallelFor(count, pool_.size(), body);
  }

 private:
  ThreadPool& threads_;
  ThreadPool& pool_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_POOL_WORKERS_H_
