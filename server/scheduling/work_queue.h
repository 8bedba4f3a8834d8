// Work on the pool that is no run of a network, such as tokenising. It waits,
// is refused and is stopped as any job is.

#ifndef SERVER_SCHEDULING_WORK_QUEUE_H_
#define SERVER_SCHEDULING_WORK_QUEUE_H_

#include <cstdint>
#include <functional>

#include "server/scheduling/scheduler.h"

namespace inferry {

// Thread-safe. `scheduler` must outlive it, and it must outlive its work.
class WorkQueue final : private BatchTarget {
 public:
  explicit WorkQueue(Scheduler& scheduler);
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  ~WorkQueue() override { scheduler_.RemoveQueue(queue_); }

  // Work on about as many `bytes` is expected to take about as long. `finish`
  // is called as a Job's is.
  void Submit(size_t bytes, Caller caller, std::function<absl::Status()> work,
              std::function<void(const absl::Status&)> finish);

 private:
  absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& /*run*/) override {
    return std::vector<Tensor>();
  }
  void OnQueueDepth(int64_t /*requests*/) override {}
  void OnWaitEnded(Clock::duration /*waited*/) override {}

  Scheduler& scheduler_;
  ModelQueue& queue_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_WORK_QUEUE_H_
