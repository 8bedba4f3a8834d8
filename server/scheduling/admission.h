// Which jobs are let in: those that have room in their queue, and that the
// measured costs say will be in time.

#ifndef SERVER_SCHEDULING_ADMISSION_H_
#define SERVER_SCHEDULING_ADMISSION_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/base/clock.h"
#include "server/scheduling/model_queue.h"
#include "server/scheduling/scheduler_options.h"
#include "server/scheduling/turns.h"

namespace inferry {

// Refusals are Overloaded. It keeps nothing, and needs the scheduler's lock.
class Admission {
 public:
  // The arguments must outlive it.
  Admission(const SchedulerOptions& options, const Turns& turns)
      : options_(options), turns_(turns) {}

  // Adds `job` to `queue`, or refuses it. Jobs that it drops to make room are
  // added to `ended`.
  absl::Status Admit(ModelQueue& queue, const JobPtr& job,
                     EndedJobs& ended) const;

  // As Scheduler::Screen.
  absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      ModelQueue& queue, const Caller& caller, Clock::time_point now) const;

 private:
  // In seconds from `now`.
  struct Forecast {
    Clock::time_point now;
    bool is_idle = false;
    double start = 0;
    double end = 0;
  };

  // With so many `announced` jobs like its own ahead of it.
  Forecast Foresee(const ModelQueue& queue, const Caller& caller,
                   uint64_t priority, const Demand& own, Clock::time_point now,
                   int announced = 0) const;
  // What other models will run while `queue` gets through `work`, in batches
  // that cost `batch`.
  double WorkOfOthers(const ModelQueue& queue, double work, double batch) const;
  absl::Status CheckRoom(const ModelQueue& queue, const QueuedJob& job,
                         const Forecast& forecast) const;
  static absl::Status CheckTime(const ModelQueue& queue,
                                Clock::time_point deadline,
                                Clock::time_point start_by,
                                const Forecast& forecast);
  bool IsCrowded(const ModelQueue& queue, const Caller& caller,
                 const Forecast& forecast) const;
  Clock::time_point StartBy(const ModelQueue& queue, uint64_t priority,
                            const Caller& caller, Clock::time_point now) const;

  const SchedulerOptions& options_;
  const Turns& turns_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_ADMISSION_H_
