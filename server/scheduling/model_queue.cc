#include "server/scheduling/model_queue.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

namespace inferry {
namespace {

// So that senders who stall cannot keep others out.
constexpr std::chrono::seconds kAnnouncedFor(1);

}  // namespace

ModelQueue::ModelQueue(std::span<const Placement> placements,
                       QueuePolicy policy)
    : target_(placements.front().target),
      policy_(std::move(policy)),
      costs_(placements),
      has_priorities_(policy_.priorities > 1 &&
                      policy_.priorities != UINT64_MAX) {}

std::shared_ptr<const Announcement> ModelQueue::Announce(
    Clock::time_point now) {
  auto announcement = std::make_shared<const Announcement>(Announcement{now});
  announced_.push_back(announcement);
  return announcement;
}

int ModelQueue::CountAnnounced(Clock::time_point now) {
  std::erase_if(announced_, [&](const auto& weak) {
    const auto announcement = weak.lock();
    return announcement == nullptr || now - announcement->made > kAnnouncedFor;
  });
  return static_cast<int>(announced_.size());
}

void ModelQueue::Add(const JobPtr& job, const Demand& demand) {
  has_priorities_ |= job->priority != policy_.PriorityOf(0);
  bytes_ += job->bytes;
  for (const RowGroup& group : job->groups) waiting_rows_ += group.load();
  job->place = waiting_.insert(waiting_.end(), job);
  MoveBack(*job);
  ++backlogs_[job->priority].jobs;
  SetDemand(*job, demand);
  first_timeout_ = std::min(first_timeout_, job->timeout);
  target_.OnQueueDepth(std::ssize(waiting_));
}

std::optional<Clock::time_point> ModelQueue::GathersUntil() const {
  if (policy_.max_delay == Clock::duration::zero() || !next_rows().key.merges ||
      policy_.Suffices(waiting_rows_)) {
    return std::nullopt;
  }
  return std::ranges::min(waiting_, {}, &QueuedJob::submitted)->submitted +
         policy_.max_delay;
}

void ModelQueue::TakeRows(const JobPtr& job, int64_t count, Turn& turn,
                          Clock::time_point now) {
  if (job->next_row == 0) {
    target_.OnWaitEnded(now - job->submitted);
    if (job->job.times != nullptr) job->job.times->queue = now - job->submitted;
  }
  if (!turn.jobs.empty() && turn.jobs.back() == job) {
    turn.slices.back().rows.count += count;
  } else {
    turn.slices.push_back({.job = &job->job, .rows = {job->next_row, count}});
    turn.jobs.push_back(job);
    ++job->running_slices;
  }
  const int64_t load = count * job->groups.front().weight;
  turn.rows += load;
  waiting_rows_ -= load;
  running_rows_ += load;
  job->next_row += count;
  job->groups.front().rows -= count;
  if (job->groups.front().rows == 0) job->groups.pop_front();
  if (job->waiting()) {
    SetDemand(*job, costs_.DemandOf(*job, now));
  } else {
    Remove(*job);
  }
}

void ModelQueue::OnStart(const Turn& turn) {
  ++running_batches_;
  // So that a large job does not hold up the small ones behind it.
  if (turn.jobs.front()->waiting()) MoveBack(*turn.jobs.front());
}

void ModelQueue::OnEnd(const Turn& turn, Clock::time_point now,
                       EndedJobs& ended) {
  --running_batches_;
  running_rows_ -= turn.rows;
  if (costs_.Learn(turn, now)) {
    for (const JobPtr& job : waiting_)
      SetDemand(*job, costs_.DemandOf(*job, now));
  }
  for (size_t i = 0; i < turn.jobs.size(); ++i) {
    const JobPtr& job = turn.jobs[i];
    --job->running_slices;
    if (JobTimes* times = job->job.times) {
      times->input += turn.times.input;
      times->run += turn.times.run;
      times->output += turn.times.output;
    }
    if (Timeline* timeline = job->job.timeline) {
      const Clock::time_point filled = turn.start + turn.times.input;
      timeline->spans.insert(
          timeline->spans.end(),
          {{RequestStage::kDecode, turn.start, filled},
           {RequestStage::kCompute, filled, now, turn.stamp}});
    }
    Settle(job, turn.slices[i].status, now, ended);
  }
}

bool ModelQueue::DropIfAbandoned(const JobPtr& job, Clock::time_point now,
                                 EndedJobs& ended) {
  const Caller& caller = job->job.caller;
  const bool has_started = job->next_row > 0;
  absl::Status fault = caller.CheckWants(
      now, has_started ? "while the request ran" : "in the queue");
  if (fault.ok() && caller.deadline != Clock::time_point::max() &&
      Seconds(caller.deadline - now) < costs_.LeastTimeFor(*job, now)) {
    fault = absl::DeadlineExceededError("too little time is left to run it");
  } else if (!has_started && now > job->start_by) {
    fault.Update(WaitedTooLong(now - job->submitted));
  }
  if (!fault.ok()) Settle(job, fault, now, ended);
  return !job->status.ok();
}

void ModelQueue::ApplyTimeouts(Clock::time_point now, EndedJobs& ended) {
  if (now < first_timeout_) return;
  first_timeout_ = Clock::time_point::max();
  for (const JobPtr& job : std::vector(waiting_.begin(), waiting_.end())) {
    if (job->is_deferred || job->next_row > 0) continue;
    if (now < job->timeout) {
      first_timeout_ = std::min(first_timeout_, job->timeout);
    } else if (policy_.PolicyAt(job->priority).defers) {
      job->is_deferred = true;
      MoveBack(*job);
    } else {
      Settle(
          job,
          absl::UnavailableError("the request's timeout expired in the queue"),
          now, ended);
    }
  }
}

void ModelQueue::Sweep(Clock::time_point now, EndedJobs& ended) {
  for (auto next = waiting_.begin(); next != waiting_.end();)
    DropIfAbandoned(JobPtr(*next++), now, ended);
  ApplyTimeouts(now, ended);
}

void ModelQueue::Settle(const JobPtr& job, const absl::Status& status,
                        Clock::time_point now, EndedJobs& ended) {
  job->status.Update(status);
  if (!job->status.ok() && job->waiting()) Remove(*job);
  if (job->waiting() || job->running_slices > 0) return;
  bytes_ -= job->bytes;
  const Clock::time_point deadline = job->job.caller.deadline;
  if (deadline != Clock::time_point::max()) {
    margin_.Record(absl::IsDeadlineExceeded(job->status)
                       ? 1
                       : Seconds(now - job->submitted) /
                             Seconds(deadline - job->submitted),
                   now);
  }
  ended.push_back(job);
}

void ModelQueue::MoveBack(const QueuedJob& job) {
  auto before = waiting_.end();
  while (before != waiting_.begin() &&
         (std::prev(before) == job.place ||
          (*std::prev(before))->rank() > job.rank())) {
    --before;
  }
  if (before != job.place) waiting_.splice(before, waiting_, job.place);
}

void ModelQueue::SetDemand(QueuedJob& job, const Demand& demand) {
  Demand& total = backlogs_[job.priority].demand;
  total.Add(std::exchange(job.demand, demand), -1);
  total.Add(demand);
}

void ModelQueue::Remove(QueuedJob& job) {
  SetDemand(job, {});
  if (--backlogs_[job.priority].jobs == 0) backlogs_.erase(job.priority);
  for (const RowGroup& group : job.groups) waiting_rows_ -= group.load();
  job.groups.clear();
  waiting_.erase(job.place);
  target_.OnQueueDepth(std::ssize(waiting_));
}

}  // namespace inferry
