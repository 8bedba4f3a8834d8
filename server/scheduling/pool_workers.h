// The engine's pool as the scheduler's workers. Thread-safe.

#ifndef SERVER_SCHEDULING_POOL_WORKERS_H_
#define SERVER_SCHEDULING_POOL_WORKERS_H_

#include <chrono>
#include <functional>
#include <utility>

#include "engine/parallel/thread_pool.h"
#include "server/base/clock.h"
#include "server/base/heap.h"
#include "server/scheduling/batch.h"

namespace inferry {

class PoolWorkers : public Workers {
 public:
  explicit PoolWorkers(ThreadPool& pool) : PoolWorkers(pool, pool) {}
  // Batches run on `threads`, and share out their loops to `pool`.
  PoolWorkers(ThreadPool& threads, ThreadPool& pool)
      : threads_(threads), pool_(pool) {}

  int size() const override { return threads_.size(); }
  int widest_team() const override { return pool_.widest_team(); }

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

// Each of these threads only now and then writes a large reply, and would keep
// its memory for good.
class SpareWorkers final : public PoolWorkers {
 public:
  using PoolWorkers::PoolWorkers;

  void Schedule(std::function<void()> work) override {
    PoolWorkers::Schedule([work = std::move(work)] {
      work();
      thread_local Clock::time_point trimmed;
      if (Clock::now() - trimmed < std::chrono::seconds(1)) return;
      trimmed = Clock::now();
      TrimOwnHeap();
    });
  }
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_POOL_WORKERS_H_
