// Runs the jobs of all models. It holds the one lock over admission, the
// queues, their costs and the turns, and puts threads to work.
//
// A job that finds a worker free starts at once; nothing waits for a batch to
// fill. The CPU and each device have an executor, with workers of its own.

#ifndef SERVER_SCHEDULING_SCHEDULER_H_
#define SERVER_SCHEDULING_SCHEDULER_H_

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/clock.h"
#include "server/scheduling/batch.h"
#include "server/scheduling/executor.h"
#include "server/scheduling/job.h"
#include "server/scheduling/queue_policy.h"
#include "server/scheduling/scheduler_options.h"

namespace inferry {

class Admission;
class ModelQueue;
class Turns;
struct Seat;

// Thread-safe. Call Drain before destroying it, its workers or its targets.
class Scheduler {
 public:
  // `workers` are the host's.
  explicit Scheduler(Workers& workers, SchedulerOptions options = {});
  ~Scheduler();

  // Executors live as long as the scheduler, and queues until they are removed.
  Executor& host() { return host_; }
  Executor& AddDevice(Workers& workers);
  // At least one, each on another executor. The first's target hears of the
  // queue's depth and waits.
  ModelQueue& AddQueue(const std::vector<Placement>& placements,
                       QueuePolicy policy = {});
  // It has no job left.
  void RemoveQueue(ModelQueue& queue);

  // Never waits, but runs a job of microseconds itself if the workers are idle.
  // The job finishes on a worker, or in a call of the scheduler: as Overloaded
  // if it is not admitted or waits too long, Unavailable after Close or its
  // queue's timeout, and DeadlineExceeded or Cancelled if its caller gave up.
  // A batch stops once all of its jobs have failed.
  void Submit(ModelQueue& queue, Job job);

  // For a request that has not been read yet: Overloaded if Submit would refuse
  // even the cheapest job that the queue has seen, once those that passed
  // before have come. They are expected for as long as the result is held.
  absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      ModelQueue& queue, const Caller& caller);

  // Ends the waiting jobs that are past their time or cancelled, which is
  // otherwise seen only when their turn comes. Call it now and then.
  void Sweep();
  // Starts the batches that have waited long enough for more rows, or for a
  // worker.
  void Wake();

  // Whether work has been offered, but no batch has started or ended for the
  // stall time.
  bool IsStalled() const;
  // For each executor, in the order of their making: the time for which its
  // workers have been busy, divided by their number.
  std::vector<Clock::duration> BusyTimes() const;

  // Refuses new jobs from now on, but for the later steps of accepted ones.
  void Close();
  // Closes, and returns when the accepted jobs have finished.
  void Drain();
  // Closes, and fails the jobs that wait or run.
  void Abandon();

 private:
  enum class Phase : uint8_t { kOpen, kClosed, kAbandoned };

  // One turn of the thread that has `seat`. `lock` holds mutex_.
  void Work(const Seat& seat, std::unique_lock<std::mutex> lock);
  void Run(Turn& turn) const;
  // For a running turn: whether it is still wanted, and who may overtake it.
  void Poll(Turn& turn);
  // Releases `lock`, and then sends a thread to `seat`, if there is one.
  void Dispatch(std::unique_lock<std::mutex>& lock,
                const std::optional<Seat>& seat);

  const SchedulerOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable idle_;
  const std::unique_ptr<Turns> turns_;
  const std::unique_ptr<const Admission> admission_;
  Executor& host_;
  std::list<std::unique_ptr<ModelQueue>> queues_;
  Phase phase_ = Phase::kOpen;
  int seats_of_callers_ = 0;
  uint64_t batches_ = 0;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_SCHEDULER_H_
