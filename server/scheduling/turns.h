// Which batch runs next, and on which thread.
//
// A worker that comes free takes the oldest job of the next model in turn, with
// as many waiting rows of the same key as lower the cost of a row, and no more
// than its share of them. With no worker free, a short batch may overtake a
// long one.

#ifndef SERVER_SCHEDULING_TURNS_H_
#define SERVER_SCHEDULING_TURNS_H_

#include <deque>
#include <list>
#include <optional>

#include "server/base/clock.h"
#include "server/scheduling/executor.h"
#include "server/scheduling/model_queue.h"
#include "server/scheduling/overtaking.h"
#include "server/scheduling/scheduler_options.h"
#include "server/scheduling/turn.h"

namespace inferry {

// A thread's right to run one batch.
struct Seat {
  Executor* executor;
  bool is_spare;
  bool is_callers = false;  // The thread that submitted the job has it.
};

// Thread-compatible. Jobs that are over are added to `ended`.
class Turns {
 public:
  // `options` must outlive it.
  Turns(Workers& host, const SchedulerOptions& options);

  // The host's comes first.
  std::list<Executor>& executors() { return executors_; }
  const std::list<Executor>& executors() const { return executors_; }
  // Every queue with waiting jobs is in it.
  const std::deque<ModelQueue*>& rota() const { return rota_; }
  int taken_seats() const { return taken_seats_; }

  // For a queue that has got a job, and for one that is to be destroyed.
  void Enter(ModelQueue& queue);
  void Forget(ModelQueue& queue) { std::erase(rota_, &queue); }
  // From now on, no rows wait for more.
  void Hurry() { is_hurried_ = true; }

  // A seat, if there is one with a batch for it.
  std::optional<Seat> Claim(Clock::time_point now);
  // Forms the seat's batch, unless the work has gone since it was claimed.
  bool Start(const Seat& seat, Turn& turn, Clock::time_point now,
             EndedJobs& ended);
  void End(Turn& turn, Clock::time_point now, EndedJobs& ended);
  // Gives up the seat, and claims the next.
  std::optional<Seat> Leave(const Seat& seat, Clock::time_point now);

 private:
  // Whether its policy keeps the next batch from starting.
  bool IsHeld(const ModelQueue& queue, Clock::time_point now);
  // Unless an earlier wake is still to come.
  void WakeAt(Clock::time_point time, Clock::time_point now);
  // `most_time` is for a batch that overtakes, and else 0.
  void Fill(Turn& turn, double most_time, EndedJobs& ended) const;
  int64_t RoomFor(const Turn& turn, const RowGroup& group, int64_t share,
                  double most_time) const;

  const SchedulerOptions& options_;
  std::list<Executor> executors_;
  std::deque<ModelQueue*> rota_;
  int taken_seats_ = 0;
  bool is_hurried_ = false;
  Clock::time_point wake_time_;  // The earliest that is still to come.
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_TURNS_H_
