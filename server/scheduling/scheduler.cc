#include "server/scheduling/scheduler.h"

#include <algorithm>
#include <utility>

#include "engine/base/checkpoint.h"
#include "server/scheduling/admission.h"
#include "server/scheduling/timed_runner.h"
#include "server/scheduling/turns.h"

namespace inferry {
namespace {

constexpr int kRepliesAveraged = 16;

void Finish(EndedJobs& ended) {
  for (const JobPtr& queued : ended) {
    Job job = std::move(queued->job);
    job.source.reset();  // Its memory is no longer counted.
    job.finish(queued->status);
  }
  ended.clear();
}

}  // namespace

Scheduler::Scheduler(Workers& workers, SchedulerOptions options)
    : options_(std::move(options)),
      turns_(std::make_unique<Turns>(workers, options_)),
      admission_(std::make_unique<Admission>(options_, *turns_)),
      host_(turns_->executors().front()) {}

Scheduler::~Scheduler() = default;

Executor& Scheduler::AddDevice(Workers& workers) {
  const std::lock_guard lock(mutex_);
  return turns_->executors().emplace_back(
      Executor{workers, /*is_device=*/true, workers.size()});
}

ModelQueue& Scheduler::AddQueue(const std::vector<Placement>& placements,
                                QueuePolicy policy) {
  auto queue = std::make_unique<ModelQueue>(placements, std::move(policy));
  const std::lock_guard lock(mutex_);
  return *queues_.emplace_back(std::move(queue));
}

void Scheduler::RemoveQueue(ModelQueue& queue) {
  const std::lock_guard lock(mutex_);
  turns_->Forget(queue);
  std::erase_if(queues_, [&](const auto& own) { return own.get() == &queue; });
}

void Scheduler::Submit(ModelQueue& queue, Job job) {
  const auto queued = std::make_shared<QueuedJob>();
  for (RowGroup& group : job.source->Groups())
    queued->groups.push_back(std::move(group));
  queued->bytes = job.source->ByteSize();
  // Rows that cannot be borrowed, such as pictures, have a cost of their own.
  // A later step comes from whichever thread ended another, and a run of them
  // could keep that thread from its connections for good. So could siblings.
  const RowGroup& first = queued->groups.front();
  const bool is_trivial = !job.caller.is_later_step &&
                          !job.caller.has_siblings &&
                          queue.costs().IsTrivial(first) &&
                          job.source->Borrow({0, first.rows}).has_value();
  const Phase last_phase =
      job.caller.is_later_step ? Phase::kClosed : Phase::kOpen;
  queued->job = std::move(job);

  EndedJobs ended;
  std::unique_lock lock(mutex_);
  queued->submitted = options_.now();
  queued->status = phase_ > last_phase
                       ? ShuttingDown()
                       : admission_->Admit(queue, queued, ended);
  std::optional<Seat> seat;
  if (queued->status.ok()) {
    turns_->Enter(queue);
    seat = turns_->Claim(queued->submitted);
  } else {
    ended.push_back(queued);
  }
  if (seat && seat->executor == &host_ && is_trivial && !seat->is_spare &&
      turns_->taken_seats() == seats_of_callers_ + 1 &&
      turns_->rota().size() == 1 && queue.waiting().size() == 1) {
    // Nothing else can start, and with the lock kept the turn is this job's.
    // Beside a batch of the pool, the caller might have to wait for memory.
    seat->is_callers = true;
    ++seats_of_callers_;
    Work(*seat, std::move(lock));
  } else {
    Dispatch(lock, seat);
  }
  Finish(ended);
}

absl::StatusOr<std::shared_ptr<const Announcement>> Scheduler::Screen(
    ModelQueue& queue, const Caller& caller) {
  const std::lock_guard lock(mutex_);
  if (phase_ != Phase::kOpen) return nullptr;
  return admission_->Screen(queue, caller, options_.now());
}

void Scheduler::Sweep() {
  EndedJobs ended;
  std::unique_lock lock(mutex_);
  const Clock::time_point now = options_.now();
  for (ModelQueue* queue : turns_->rota()) queue->Sweep(now, ended);
  // A run that reaches no checkpoint may have grown long enough to overtake.
  Dispatch(lock, host_.has_room() ? std::nullopt : turns_->Claim(now));
  Finish(ended);
}

void Scheduler::Wake() {
  std::unique_lock lock(mutex_);
  Dispatch(lock, turns_->Claim(options_.now()));
}

bool Scheduler::IsStalled() const {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = options_.now();
  return std::ranges::any_of(turns_->executors(), [&](const Executor& each) {
    return each.busy_workers + each.busy_spares > 0 && each.is_wanted &&
           now - each.last_progress > options_.stall_time;
  });
}

std::vector<Clock::duration> Scheduler::BusyTimes() const {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = options_.now();
  std::vector<Clock::duration> times;
  for (const Executor& executor : turns_->executors())
    times.push_back(executor.BusyTimeAt(now) / executor.max_busy_workers);
  return times;
}

void Scheduler::Close() {
  std::unique_lock lock(mutex_);
  phase_ = std::max(phase_, Phase::kClosed);
  turns_->Hurry();
  Dispatch(lock, turns_->Claim(options_.now()));
}

void Scheduler::Drain() {
  Close();
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return turns_->taken_seats() == 0; });
}

void Scheduler::Abandon() {
  EndedJobs ended;
  std::unique_lock lock(mutex_);
  phase_ = Phase::kAbandoned;
  const Clock::time_point now = options_.now();
  for (ModelQueue* queue : turns_->rota()) {
    while (!queue->waiting().empty())
      queue->Settle(JobPtr(queue->waiting().front()), ShuttingDown(), now,
                    ended);
  }
  for (const Executor& executor : turns_->executors()) {
    for (Turn* turn : executor.running) {
      for (const JobPtr& job : turn->jobs) job->status.Update(ShuttingDown());
      turn->control.Stop();
    }
  }
  lock.unlock();
  Finish(ended);
}

void Scheduler::Work(const Seat& seat, std::unique_lock<std::mutex> lock) {
  EndedJobs ended;
  Turn turn = {.control = {options_.now, [&] { Poll(turn); }}};
  const Clock::time_point start = options_.now();
  const bool has_batch = turns_->Start(seat, turn, start, ended);
  const std::optional<Seat> another = turns_->Claim(start);
  // Only now is it known whether the batch has the cores to itself.
  if (has_batch) {
    turn.queue->costs().OnStart(turn, options_.fixed_width);
    turn.stamp.id = ++batches_;
  }
  Dispatch(lock, another);
  Finish(ended);

  if (has_batch) {
    Run(turn);
    lock.lock();
    turns_->End(turn, options_.now(), ended);
    lock.unlock();
  }
  const Clock::time_point answered = options_.now();
  const int64_t replies = std::ssize(ended);
  Finish(ended);

  lock.lock();
  const Clock::time_point now = options_.now();
  if (replies > 0) {
    Clock::duration& mean = seat.executor->reply_time;
    mean += ((now - answered) / replies - mean) / kRepliesAveraged;
  }
  if (seat.is_callers) --seats_of_callers_;
  const std::optional<Seat> next = turns_->Leave(seat, now);
  if (turns_->taken_seats() == 0) idle_.notify_all();
  Dispatch(lock, next);
}

void Scheduler::Run(Turn& turn) const {
  const RunScope scope(&turn.control);
  TimedRunner runner(
      turn.route->target, options_.now,
      turn.load == Turn::Load::kFull ? &options_.thread_time : nullptr);
  RunBatch(turn.slices, turn.key, runner, turn.width,
           turn.route->executor.workers);
  turn.cost = runner.cost();
  turn.found_broken = runner.is_broken();
  turn.times = runner.TimesSince(turn.start);
  for (const Slice& slice : turn.slices) turn.stamp.size += slice.rows.count;
  if (std::ranges::any_of(turn.slices, &absl::Status::ok, &Slice::status))
    turn.route->target.OnBatchEnded(turn.stamp.size, turn.times);
}

void Scheduler::Poll(Turn& turn) {
  std::unique_lock lock(mutex_);
  const Clock::time_point now = options_.now();
  EndedJobs none;  // A job does not end while it runs.
  bool is_wanted = false;
  for (const JobPtr& job : turn.jobs)
    is_wanted |= !turn.queue->DropIfAbandoned(job, now, none);
  if (!is_wanted) turn.control.Stop();
  Executor& executor = turn.route->executor;
  if (now >= turn.held_until) EndHold(executor, turn, now);
  Dispatch(lock, executor.has_room() ? std::nullopt : turns_->Claim(now));
}

void Scheduler::Dispatch(std::unique_lock<std::mutex>& lock,
                         const std::optional<Seat>& seat) {
  lock.unlock();
  if (!seat) return;
  Workers& workers =
      seat->is_spare ? *seat->executor->spares : seat->executor->workers;
  workers.Schedule(
      [this, seat = *seat] { Work(seat, std::unique_lock(mutex_)); });
}

}  // namespace inferry
