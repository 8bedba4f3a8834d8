#include "server/scheduling/admission.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "engine/base/status.h"
#include "server/base/overload.h"
#include "server/scheduling/overtaking.h"

namespace inferry {
namespace {

// A stream slows down once this much of any bound is used.
constexpr double kCrowdedShare = 0.25;
// Passing the bound on waiting does less harm than missing a deadline.
constexpr double kQueueTimeMargin = 1.25;

std::string InMilliseconds(double seconds) {
  return absl::StrCat(std::round(std::max(seconds, 0.0) * 1e4) / 10, " ms");
}

absl::Status TooLate(double needed, double left, double retry_after) {
  return Overloaded(
      Overload::kDeadline,
      absl::StrCat("the request cannot meet its deadline: it has ",
                   InMilliseconds(left), ", and needs about ",
                   InMilliseconds(needed)),
      DurationOf(retry_after));
}

// The executor that both run on, or null.
const Executor* SharedExecutor(const ModelQueue& a, const ModelQueue& b) {
  for (const Route& ours : a.costs().routes()) {
    for (const Route& theirs : b.costs().routes()) {
      if (&ours.executor == &theirs.executor) return &ours.executor;
    }
  }
  return nullptr;
}

void NoteWanted(const ModelQueue& queue) {
  for (const Route& route : queue.costs().routes())
    route.executor.is_wanted = true;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Announcement>> Admission::Screen(
    ModelQueue& queue, const Caller& caller, Clock::time_point now) const {
  // An urgent request might pass the others.
  if (queue.has_priorities()) return nullptr;
  NoteWanted(queue);
  const uint64_t priority = queue.policy().PriorityOf(0);
  const double row = queue.costs().CheapestRow(now);
  RETURN_IF_ERROR(CheckTime(queue, caller.deadline,
                            StartBy(queue, priority, caller, now),
                            Foresee(queue, caller, priority, {row, row}, now,
                                    queue.CountAnnounced(now))));
  return queue.Announce(now);
}

absl::Status Admission::Admit(ModelQueue& queue, const JobPtr& job,
                              EndedJobs& ended) const {
  const Caller& caller = job->job.caller;
  const Clock::time_point now = job->submitted;
  job->priority = queue.policy().PriorityOf(caller.priority);
  const PriorityPolicy& policy = queue.policy().PolicyAt(job->priority);
  const Clock::duration patience =
      policy.TimeoutFor(caller.timeout_microseconds);
  if (patience > Clock::duration::zero()) job->timeout = now + patience;
  job->start_by = StartBy(queue, job->priority, caller, now);
  NoteWanted(queue);

  const CostModel& costs = queue.costs();
  const Demand own = costs.DemandOf(*job, now, /*is_hopeful=*/true);
  Forecast forecast = Foresee(queue, caller, job->priority, own, now);
  if (!CheckRoom(queue, *job, forecast).ok()) {
    queue.Sweep(now, ended);
    forecast = Foresee(queue, caller, job->priority, own, now);
  }
  if (caller.pace) caller.pace(IsCrowded(queue, caller, forecast));
  RETURN_IF_ERROR(CheckRoom(queue, *job, forecast));
  const double left = Seconds(caller.deadline - now);
  if (const double least = costs.LeastTimeFor(*job, now); least >= left)
    return TooLate(least, left, least);
  RETURN_IF_ERROR(CheckTime(
      queue, caller.deadline,
      policy.defers ? job->start_by : std::min(job->start_by, job->timeout),
      forecast));

  if (job->job.times != nullptr) job->job.times->was_admitted = true;
  queue.Add(job, costs.DemandOf(*job, now));
  return absl::OkStatus();
}

absl::Status Admission::CheckRoom(const ModelQueue& queue, const QueuedJob& job,
                                  const Forecast& forecast) const {
  const auto full = [&](Overload::Reason reason, const auto&... cause) {
    return Overloaded(
        reason, absl::StrCat("the queue is full: ", cause...),
        forecast.start > 0 ? DurationOf(forecast.start) : kDefaultRetryTime);
  };
  if (queue.waiting().size() >= options_.max_waiting_jobs) {
    return full(Overload::kQueueSize, queue.waiting().size(),
                " requests wait for this model");
  }
  const size_t most = queue.policy().PolicyAt(job.priority).max_jobs;
  if (const auto same = queue.backlogs().find(job.priority);
      most > 0 && same != queue.backlogs().end() && same->second.jobs >= most) {
    return full(Overload::kStatedQueueSize, "max_queue_size is ", most);
  }
  if (queue.bytes() > 0 &&
      queue.bytes() + job.bytes > options_.max_bytes_per_model) {
    return full(Overload::kMemory, "one model's requests may hold ",
                options_.max_bytes_per_model, " bytes");
  }
  return absl::OkStatus();
}

absl::Status Admission::CheckTime(const ModelQueue& queue,
                                  Clock::time_point deadline,
                                  Clock::time_point start_by,
                                  const Forecast& forecast) {
  // There is nothing to lose by trying.
  if (forecast.is_idle) return absl::OkStatus();
  const double needed = forecast.end * queue.margin().Factor(forecast.now);
  if (const double left = Seconds(deadline - forecast.now); needed > left)
    return TooLate(needed, left, std::max(forecast.start, needed - left));
  const double patience = Seconds(start_by - forecast.now);
  if (forecast.start * kQueueTimeMargin <= std::max(patience, 0.0))
    return absl::OkStatus();
  return Overloaded(
      Overload::kQueueTime,
      absl::StrCat("the server is overloaded: the request would wait about ",
                   InMilliseconds(forecast.start), ", and may wait ",
                   InMilliseconds(patience)),
      DurationOf(forecast.start / 2));
}

Admission::Forecast Admission::Foresee(const ModelQueue& queue,
                                       const Caller& caller, uint64_t priority,
                                       const Demand& own, Clock::time_point now,
                                       int announced) const {
  const CostModel& costs = queue.costs();
  const int workers = costs.Workers(&Executor::max_busy_workers);
  // The thread that submits a later step has only that left to do.
  const int busy = std::max(costs.Workers(&Executor::busy_workers) +
                                costs.Workers(&Executor::busy_spares) -
                                (caller.is_later_step ? 1 : 0),
                            0);
  double first_free = INFINITY;
  // Long batches that give way to it keep half of their cores.
  int giving_way = 0;
  for (const Route& route : costs.routes()) {
    const Executor& executor = route.executor;
    if (std::ssize(executor.running) < executor.max_busy_workers)
      first_free = 0;
    for (const Turn* turn : executor.running) {
      const bool gives_way =
          executor.spares != nullptr &&
          GivesWayTo(*turn, queue, own.next_batches * workers, now);
      giving_way += gives_way ? 1 : 0;
      first_free = std::min(first_free, gives_way ? 0 : turn->TimeLeft(now));
    }
  }
  const double slowdown =
      workers / (workers - std::min(giving_way, workers) / 2.0);

  Demand ahead;
  ahead.Add(own, announced);
  for (const auto& [other, backlog] : queue.backlogs()) {
    if (other < priority) ahead.Add({backlog.demand.all, backlog.demand.all});
    if (other == priority) ahead.Add(backlog.demand);
  }
  // Large jobs take their later batches in turn.
  const double rest =
      own.all + std::min(ahead.later_batches(), own.later_batches());
  const double batch = std::max(own.next_batches, costs.last_batch());
  const auto until = [&](double work) {
    return first_free +
           std::max(work * slowdown, work + WorkOfOthers(queue, work, batch));
  };
  // Its batch will share the cores with so many.
  const int crowd = static_cast<int>(
      std::min<size_t>(workers, busy + queue.waiting().size() + announced + 1));
  return {.now = now,
          .is_idle = busy + announced == 0,
          .start = until(ahead.next_batches),
          .end = until(ahead.next_batches + rest - own.next_batches) +
                 own.next_batches * crowd};
}

// Each other model has as many turns, for as long as it has work. One whose
// batches give way has as much time instead.
double Admission::WorkOfOthers(const ModelQueue& queue, double work,
                               double batch) const {
  const double turns = batch > 0 ? std::floor(work / batch) + 1 : 1;
  double total = 0;
  for (const ModelQueue* other : turns_.rota()) {
    if (other == &queue || other->waiting().empty()) continue;
    const Executor* const shared = SharedExecutor(queue, *other);
    if (shared == nullptr) continue;
    double all = 0;
    for (const auto& [priority, backlog] : other->backlogs())
      all += backlog.demand.all;
    const double theirs =
        std::max(other->costs().last_batch(),
                 other->waiting().front()->demand.next_batches);
    const int workers = shared->max_busy_workers;
    const bool gives_way = shared->spares != nullptr &&
                           IsMuchShorter(batch * workers, theirs * workers);
    total += std::min(all, gives_way ? work : turns * theirs);
  }
  return total;
}

bool Admission::IsCrowded(const ModelQueue& queue, const Caller& caller,
                          const Forecast& forecast) const {
  const auto is_past_share = [](auto used, auto most) {
    return static_cast<double>(used) >
           kCrowdedShare * static_cast<double>(most);
  };
  return is_past_share(forecast.start, Seconds(options_.max_queue_time)) ||
         is_past_share(forecast.end, Seconds(caller.deadline - forecast.now)) ||
         is_past_share(queue.waiting().size(), options_.max_waiting_jobs) ||
         is_past_share(queue.bytes(), options_.max_bytes_per_model);
}

Clock::time_point Admission::StartBy(const ModelQueue& queue, uint64_t priority,
                                     const Caller& caller,
                                     Clock::time_point now) const {
  if (caller.deadline != Clock::time_point::max() || caller.pace ||
      queue.policy().PolicyAt(priority).timeout_microseconds > 0)
    return Clock::time_point::max();
  return now + options_.max_queue_time + queue.policy().max_delay;
}

}  // namespace inferry
