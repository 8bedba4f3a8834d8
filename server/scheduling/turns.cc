#include "server/scheduling/turns.h"

#include <algorithm>
#include <bit>

namespace inferry {
namespace {

Route& RouteOf(ModelQueue& queue, Clock::time_point now) {
  return queue.costs().ChooseRoute(queue.next_rows().key, queue.waiting_rows(),
                                   now);
}

Overtaking OvertakingFor(const ModelQueue& queue, const Executor& executor,
                         Clock::time_point now) {
  return FindOvertaking(executor, queue,
                        queue.costs().RowTime(queue.next_rows().key, now), now);
}

bool HasFreeSpare(const Executor& executor) {
  return executor.spares != nullptr && !executor.spare_is_coming &&
         executor.busy_spares < executor.spares->size();
}

// An empty batch takes one row, however heavy.
void TakeWhatFits(const JobPtr& job, int64_t room, Turn& turn) {
  do {
    const RowGroup& group = job->groups.front();
    const int64_t count = std::clamp<int64_t>(
        room / group.weight, turn.slices.empty() ? 1 : 0, group.rows);
    if (count == 0) return;
    room -= count * group.weight;
    turn.queue->TakeRows(job, count, turn, turn.start);
  } while (turn.key.merges && job->waiting() &&
           job->groups.front().key == turn.key);
}

}  // namespace

Turns::Turns(Workers& host, const SchedulerOptions& options)
    : options_(options) {
  executors_.push_back(
      {host, /*is_device=*/false,
       std::max(host.size() / std::max(options.fixed_width, 1), 1),
       options.fixed_width > 0 ? nullptr : options.spares});
}

void Turns::Enter(ModelQueue& queue) {
  // One that had jobs already is in it.
  if (queue.waiting().size() == 1 && std::ranges::count(rota_, &queue) == 0)
    rota_.push_back(&queue);
}

std::optional<Seat> Turns::Claim(Clock::time_point now) {
  std::erase_if(rota_,
                [](const ModelQueue* each) { return each->waiting().empty(); });
  for (ModelQueue* queue : rota_) {
    Executor& executor = RouteOf(*queue, now).executor;
    const bool is_spare = !executor.has_room();
    if (is_spare && (!HasFreeSpare(executor) ||
                     OvertakingFor(*queue, executor, now).turn == nullptr)) {
      continue;
    }
    if (IsHeld(*queue, now)) continue;
    if (is_spare) {
      ++executor.busy_spares;
      executor.spare_is_coming = true;
    } else {
      if (executor.busy_workers == 0) executor.last_progress = now;
      executor.AddBusyWorkers(1, now);
      // The worker may be helping a long run, in a task with no checkpoint. A
      // later look then sends a spare thread.
      if (OvertakingFor(*queue, executor, now).turn != nullptr)
        WakeAt(now + TurnControl::kPollPause, now);
    }
    ++taken_seats_;
    return Seat{&executor, is_spare};
  }
  return std::nullopt;
}

bool Turns::Start(const Seat& seat, Turn& turn, Clock::time_point now,
                  EndedJobs& ended) {
  Executor& executor = *seat.executor;
  if (seat.is_spare) executor.spare_is_coming = false;
  turn.start = now;
  turn.is_on_spare = seat.is_spare;
  Overtaking chance;
  for (size_t i = 0; turn.slices.empty() && i < rota_.size();) {
    ModelQueue& queue = *rota_[i];
    queue.ApplyTimeouts(now, ended);
    turn.queue = &queue;
    turn.route = queue.waiting().empty() ? nullptr : &RouteOf(queue, now);
    bool fits = turn.route != nullptr && &turn.route->executor == &executor &&
                !IsHeld(queue, now);
    if (fits && seat.is_spare) {
      chance = OvertakingFor(queue, executor, now);
      fits = chance.turn != nullptr;
    }
    if (!fits) {
      ++i;
      continue;
    }
    Fill(turn, chance.time, ended);
    // Its first job was abandoned, so it gets another look.
    if (turn.slices.empty()) continue;
    rota_.erase(rota_.begin() + i);
    if (!queue.waiting().empty()) rota_.push_back(&queue);
  }
  if (turn.slices.empty()) return false;

  turn.queue->OnStart(turn);
  executor.running.push_back(&turn);
  ++executor.turns;
  executor.last_progress = now;
  executor.is_wanted = std::ranges::any_of(
      rota_, [](const ModelQueue* each) { return !each->waiting().empty(); });
  if (seat.is_spare) Overtake(executor, turn, chance);
  return true;
}

void Turns::End(Turn& turn, Clock::time_point now, EndedJobs& ended) {
  Executor& executor = turn.route->executor;
  EndHold(executor, turn, now);
  if (turn.overtaken != nullptr) EndHold(executor, *turn.overtaken, now);
  std::erase(executor.running, &turn);
  executor.last_progress = now;
  executor.is_wanted = false;
  turn.queue->OnEnd(turn, now, ended);
}

std::optional<Seat> Turns::Leave(const Seat& seat, Clock::time_point now) {
  --taken_seats_;
  if (seat.is_spare) {
    --seat.executor->busy_spares;
    return Claim(now);
  }
  seat.executor->AddBusyWorkers(-1, now);
  const std::optional<Seat> next = Claim(now);
  if (!next || next->executor != seat.executor) ++seat.executor->idle_spells;
  return next;
}

bool Turns::IsHeld(const ModelQueue& queue, Clock::time_point now) {
  const int most = queue.policy().max_running_batches;
  if (most > 0 && queue.running_batches() >= most) return true;
  if (is_hurried_ || !options_.wake_at) return false;
  const std::optional<Clock::time_point> due = queue.GathersUntil();
  if (!due || now >= *due) return false;
  WakeAt(*due, now);
  return true;
}

void Turns::WakeAt(Clock::time_point time, Clock::time_point now) {
  if (options_.wake_at && (wake_time_ <= now || time < wake_time_))
    options_.wake_at(wake_time_ = time);
}

void Turns::Fill(Turn& turn, double most_time, EndedJobs& ended) const {
  ModelQueue& queue = *turn.queue;
  if (queue.DropIfAbandoned(JobPtr(queue.waiting().front()), turn.start, ended))
    return;
  const QueuePolicy& policy = queue.policy();
  int workers = turn.route->executor.max_busy_workers;
  if (policy.max_running_batches > 0)
    workers = std::min(workers, policy.max_running_batches);
  // Taking more jobs than this would leave other workers without any.
  int64_t share = policy.BatchSizeFor(queue.waiting_rows());
  if (share == 0)
    share = CeilDiv(queue.waiting_rows() + queue.running_rows(), workers);

  turn.key = queue.next_rows().key;
  int64_t room = RoomFor(turn, queue.next_rows(), share, most_time);
  for (auto next = queue.waiting().begin();
       next != queue.waiting().end() && room > 0 && turn.rows < share;) {
    const JobPtr job = *next++;
    if (!turn.slices.empty() && (job->groups.front().key != turn.key ||
                                 queue.DropIfAbandoned(job, turn.start, ended)))
      continue;
    const int64_t before = turn.rows;
    TakeWhatFits(job, room, turn);
    if (turn.rows == before) continue;
    room =
        turn.key.merges ? std::max<int64_t>(room - (turn.rows - before), 0) : 0;
    room = queue.costs().RoomBefore(job->job.caller.deadline, turn, room,
                                    turn.start);
  }
}

int64_t Turns::RoomFor(const Turn& turn, const RowGroup& group, int64_t share,
                       double most_time) const {
  if (!group.key.merges) return group.rows_per_batch;
  const ModelQueue& queue = *turn.queue;
  const QueuePolicy& policy = queue.policy();
  int64_t room = policy.BatchSizeFor(queue.waiting_rows());
  if (room == 0) room = options_.fixed_rows;
  if (room == 0) {
    room = queue.costs().BatchSize(*turn.route, group,
                                   std::min(share, queue.waiting_rows()),
                                   options_.untimed_rows, turn.start);
    const double row_time = queue.costs().RowTime(group.key, turn.start);
    if (most_time > 0 && row_time * static_cast<double>(room) > most_time) {
      room = static_cast<int64_t>(std::bit_floor(
          static_cast<uint64_t>(std::max(most_time / row_time, 1.0))));
    }
  }
  return policy.max_rows > 0 ? std::min(room, policy.max_rows) : room;
}

}  // namespace inferry
