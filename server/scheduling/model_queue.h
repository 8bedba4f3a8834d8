// The jobs that wait for one model, in the order that its policy gives them.

#ifndef SERVER_SCHEDULING_MODEL_QUEUE_H_
#define SERVER_SCHEDULING_MODEL_QUEUE_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/base/clock.h"
#include "server/scheduling/cost_model.h"
#include "server/scheduling/queue_policy.h"
#include "server/scheduling/queued_job.h"
#include "server/scheduling/safety_margin.h"
#include "server/scheduling/turn.h"

namespace inferry {

// Thread-compatible. Jobs that are over are added to `ended`.
class ModelQueue {
 public:
  // The waiting jobs of one priority.
  struct Backlog {
    size_t jobs = 0;
    Demand demand;
  };

  // The first placement's target hears of the queue's depth and waits.
  ModelQueue(std::span<const Placement> placements, QueuePolicy policy);

  const QueuePolicy& policy() const { return policy_; }
  CostModel& costs() { return costs_; }
  const CostModel& costs() const { return costs_; }
  const SafetyMargin& margin() const { return margin_; }

  const std::list<JobPtr>& waiting() const { return waiting_; }
  const std::map<uint64_t, Backlog>& backlogs() const { return backlogs_; }
  // The first waiting job's next rows. There must be one.
  const RowGroup& next_rows() const { return waiting_.front()->groups.front(); }
  // These count a row by its weight.
  int64_t waiting_rows() const { return waiting_rows_; }
  int64_t running_rows() const { return running_rows_; }
  int running_batches() const { return running_batches_; }
  size_t bytes() const { return bytes_; }  // Of waiting and running jobs.
  // Whether the policy states any, or a job has ever asked for one.
  bool has_priorities() const { return has_priorities_; }

  // Requests that are on their way count for as long as the result is held.
  std::shared_ptr<const Announcement> Announce(Clock::time_point now);
  int CountAnnounced(Clock::time_point now);

  void Add(const JobPtr& job, const Demand& demand);

  // When the rows that wait for more have waited long enough, if they do wait.
  std::optional<Clock::time_point> GathersUntil() const;

  // Moves `count` of the job's next rows into `turn`.
  void TakeRows(const JobPtr& job, int64_t count, Turn& turn,
                Clock::time_point now);
  // Once `turn` has all of its rows.
  void OnStart(const Turn& turn);
  void OnEnd(const Turn& turn, Clock::time_point now, EndedJobs& ended);

  // Whether the job is past its time or cancelled, and so has now failed.
  bool DropIfAbandoned(const JobPtr& job, Clock::time_point now,
                       EndedJobs& ended);
  // Fails or defers the waiting jobs that are past the policy's timeout.
  void ApplyTimeouts(Clock::time_point now, EndedJobs& ended);
  // Both of those, for every waiting job.
  void Sweep(Clock::time_point now, EndedJobs& ended);
  // With an error, no more of its rows run. It ends once none is running.
  void Settle(const JobPtr& job, const absl::Status& status,
              Clock::time_point now, EndedJobs& ended);

 private:
  // Behind all of its own rank.
  void MoveBack(const QueuedJob& job);
  void SetDemand(QueuedJob& job, const Demand& demand);
  void Remove(QueuedJob& job);

  BatchTarget& target_;
  const QueuePolicy policy_;
  CostModel costs_;
  SafetyMargin margin_;
  std::list<JobPtr> waiting_;
  std::map<uint64_t, Backlog> backlogs_;  // By priority. None is empty.
  std::vector<std::weak_ptr<const Announcement>> announced_;
  bool has_priorities_;
  Clock::time_point first_timeout_ = Clock::time_point::max();  // Or earlier.
  int64_t waiting_rows_ = 0;
  int64_t running_rows_ = 0;
  int running_batches_ = 0;
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_MODEL_QUEUE_H_
