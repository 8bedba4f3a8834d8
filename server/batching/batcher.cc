#include "server/batching/batcher.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <list>
#include <set>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "server/batching/batch_costs.h"
#include "server/batching/finish_times.h"
#include "server/batching/timed_target.h"
#include "server/batching/width_costs.h"

namespace inferry {
namespace {

// Waking a worker takes longer than such a run.
constexpr std::chrono::microseconds kTrivialRunTime(50);
// A broken device fails at once, which would look like finishing first.
constexpr std::chrono::seconds kRestAfterFailure(5);

}  // namespace

struct Batcher::Executor {
  Workers& workers;
  const bool is_device;
  const int max_busy_workers;
  int busy_workers = 0;
  uint64_t idle_spells = 0;  // How often a worker has found nothing to do.
  uint64_t turns = 0;        // How many have started.
  // When each batch that is running should end.
  std::multiset<Clock::time_point> due;
};

// A placement, with what has been measured of it.
struct Batcher::Route : Placement {
  BatchCosts costs;
  WidthCosts widths;
  RunTimes times;
  int64_t last_rows = 1;
  Clock::time_point rests_until;
};

struct Batcher::Queue {
  BatchTarget& target;
  const QueuePolicy policy;
  std::vector<Route> routes;
  std::list<EntryPtr> waiting;  // In order of rank.
  int running_batches = 0;
  Clock::time_point first_timeout = Clock::time_point::max();  // Or earlier.
  Clock::time_point wake_time;  // The last that was asked for.
  int64_t rows = 0;             // Waiting or running.
  int64_t running_rows = 0;
  size_t bytes = 0;
  bool in_rota = false;
};

struct Batcher::Entry {
  Job job;
  Queue* queue = nullptr;
  size_t bytes = 0;
  Clock::time_point submitted;
  uint64_t level = 0;
  Clock::time_point timeout = Clock::time_point::max();
  bool is_deferred = false;

  // The rows that no batch has taken yet.
  std::deque<RowGroup> groups;
  int64_t next_row = 0;
  std::list<EntryPtr>::iterator place;  // Valid while there are groups.

  int running_slices = 0;
  absl::Status status;

  bool waiting() const { return !groups.empty(); }

  std::pair<uint64_t, bool> rank() const { return {level, is_deferred}; }

  // Goes behind all of its own rank.
  void MoveBack() const {
    auto before = queue->waiting.end();
    while (
        before != queue->waiting.begin() &&
        (std::prev(before) == place || (*std::prev(before))->rank() > rank())) {
      --before;
    }
    if (before != place) queue->waiting.splice(before, queue->waiting, place);
  }

  void LeaveQueue() {
    for (const RowGroup& group : groups) queue->rows -= group.rows;
    groups.clear();
    queue->waiting.erase(place);
    queue->target.OnQueueDepth(std::ssize(queue->waiting));
  }
};

// A batch, and the owner of each of its slices.
struct Batcher::Turn {
  Queue* queue = nullptr;
  Route* route = nullptr;
  std::string key;
  int64_t rows = 0;
  std::vector<Slice> slices;
  Entries entries;
  int width = 0;

  // Runs compare only under an even load: every worker with a batch of its own,
  // or none but this one. The count that shows a change is noted at the start.
  enum class Load : uint8_t { kUneven, kFull, kAlone };
  Load load = Load::kUneven;
  uint64_t changes = 0;

  Clock::time_point start;
  Clock::time_point due;
  Clock::duration cost = {};  // Zero unless it succeeded in one piece.
  bool found_broken = false;
  JobTimes times;
};

Batcher::Batcher(Workers& workers, BatcherOptions options)
    : options_(std::move(options)),
      host_(*executors_.emplace_back(std::make_unique<Executor>(Executor{
          workers, false,
          std::max(workers.size() / std::max(options_.fixed_width, 1), 1)}))) {}

Batcher::~Batcher() = default;

Batcher::Executor& Batcher::AddDevice(Workers& workers) {
  const std::lock_guard lock(mutex_);
  return *executors_.emplace_back(
      std::make_unique<Executor>(Executor{workers, true, workers.size()}));
}

Batcher::Queue& Batcher::AddQueue(const std::vector<Placement>& placements,
                                  QueuePolicy policy) {
  auto queue = std::make_unique<Queue>(
      Queue{placements.front().target, std::move(policy)});
  for (const Placement& placement : placements) {
    queue->routes.push_back({placement, BatchCosts(placement.row_cost),
                             WidthCosts(placement.executor.workers.size())});
  }
  const std::lock_guard lock(mutex_);
  return *queues_.emplace_back(std::move(queue));
}

Batcher::Queue& Batcher::AddQueue(BatchTarget& target,
                                  Clock::duration row_cost) {
  return AddQueue({{host_, target, row_cost}});
}

void Batcher::RemoveQueue(Queue& queue) {
  const std::lock_guard lock(mutex_);
  std::erase(rota_, &queue);
  std::erase_if(queues_, [&](const auto& own) { return own.get() == &queue; });
}

void Batcher::Submit(Queue& queue, Job job) {
  const auto entry = std::make_shared<Entry>();
  const std::vector<RowGroup> groups = job.source->Groups();
  entry->groups.assign(groups.begin(), groups.end());
  entry->bytes = job.source->ByteSize();
  entry->job = std::move(job);
  entry->queue = &queue;
  entry->submitted = options_.now();
  const Caller& caller = entry->job.caller;
  entry->level = queue.policy.LevelOf(caller.priority);
  const Clock::duration patience = queue.policy.PolicyAt(entry->level)
                                       .TimeoutFor(caller.timeout_microseconds);
  if (patience > Clock::duration::zero())
    entry->timeout = entry->submitted + patience;
  const bool is_trivial = IsTrivial(queue, *entry);

  Entries ended;
  std::unique_lock lock(mutex_);
  entry->status = Admit(queue, entry, ended);
  if (!entry->status.ok()) ended.push_back(entry);
  Executor* const claimed = entry->status.ok() ? ClaimWorker() : nullptr;
  if (claimed == &host_ && is_trivial && busy_workers_ == 1) {
    // Nothing else can start, and with the lock kept the turn is this job's.
    Work(host_, std::move(lock));
  } else {
    lock.unlock();
    ScheduleWork(claimed);
  }
  Finish(ended);
}

void Batcher::Wake() {
  std::unique_lock lock(mutex_);
  Executor* const claimed = ClaimWorker();
  lock.unlock();
  ScheduleWork(claimed);
}

void Batcher::Drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
  // No job waits for others any more.
  Executor* const claimed = ClaimWorker();
  lock.unlock();
  ScheduleWork(claimed);
  lock.lock();
  idle_.wait(lock, [this] { return busy_workers_ == 0; });
}

bool Batcher::IsTrivial(const Queue& queue, const Entry& entry) {
  const RowGroup& group = entry.groups.front();
  const Clock::duration row_cost = queue.routes.front().row_cost;
  // Rows that cannot be borrowed, such as pictures, have a cost of their own.
  return queue.routes.size() == 1 && row_cost > Clock::duration::zero() &&
         !group.key.empty() && group.rows <= kTrivialRunTime / row_cost &&
         entry.job.source->Borrow({0, group.rows}).has_value();
}

void Batcher::Work(Executor& executor, std::unique_lock<std::mutex> lock) {
  Entries ended;
  Turn turn = TakeTurn(executor, ended);
  const bool has_batch = !turn.slices.empty();
  if (has_batch) NoteStart(turn);
  Executor* const another = ClaimWorker();
  if (has_batch && !executor.is_device) ChooseWidth(turn);
  lock.unlock();
  ScheduleWork(another);
  Finish(ended);

  if (has_batch) Run(turn);

  lock.lock();
  if (has_batch) Learn(turn);
  for (size_t i = 0; i < turn.slices.size(); ++i) {
    turn.queue->rows -= turn.slices[i].rows.count;
    turn.queue->running_rows -= turn.slices[i].rows.count;
    --turn.entries[i]->running_slices;
    if (JobTimes* times = turn.entries[i]->job.times) {
      times->input += turn.times.input;
      times->run += turn.times.run;
      times->output += turn.times.output;
    }
    Settle(turn.entries[i], turn.slices[i].status, ended);
  }
  lock.unlock();
  Finish(ended);

  lock.lock();
  --busy_workers_;
  --executor.busy_workers;
  Executor* const next = ClaimWorker();
  if (next != &executor) ++executor.idle_spells;
  if (busy_workers_ == 0) idle_.notify_all();
  lock.unlock();
  ScheduleWork(next);
}

void Batcher::NoteStart(Turn& turn) {
  Route& route = *turn.route;
  turn.start = options_.now();
  const std::chrono::duration<double> expected(
      route.times.Estimate(turn.key, turn.rows, turn.start));
  turn.due = turn.start + std::chrono::duration_cast<Clock::duration>(expected);
  route.executor.due.insert(turn.due);
  route.last_rows = turn.rows;
  ++turn.queue->running_batches;
  if (turn.queue->routes.size() > 1) route.times.OnStart(turn.key, turn.start);
}

void Batcher::ChooseWidth(Turn& turn) {
  ++host_.turns;
  turn.width = options_.fixed_width;
  if (turn.key.empty()) return;
  if (host_.busy_workers == host_.workers.size()) {
    turn.load = Turn::Load::kFull;
    turn.changes = host_.idle_spells;
  } else if (host_.busy_workers == 1 && turn.width == 0) {
    turn.load = Turn::Load::kAlone;
    turn.changes = host_.turns;
    turn.width = turn.route->widths.NextWidth(turn.key, turn.rows);
  }
}

void Batcher::Run(Turn& turn) {
  TimedTarget target(
      turn.route->target, options_.now,
      turn.load == Turn::Load::kFull ? &options_.thread_time : nullptr);
  RunBatch(turn.slices, target, turn.width, turn.route->executor.workers);
  turn.cost = target.cost();
  turn.found_broken = target.is_broken();
  turn.times = target.TimesSince(turn.start);
}

void Batcher::Learn(const Turn& turn) {
  Route& route = *turn.route;
  --turn.queue->running_batches;
  route.executor.due.erase(route.executor.due.find(turn.due));
  if (turn.load == Turn::Load::kFull && turn.changes == host_.idle_spells) {
    route.costs.Record(turn.key, turn.rows, turn.cost);
  } else if (turn.load == Turn::Load::kAlone && turn.changes == host_.turns) {
    route.widths.Record(turn.key, turn.rows, turn.width, turn.cost);
  }
  if (turn.queue->routes.size() == 1) return;
  const Clock::time_point now = options_.now();
  if (turn.found_broken) route.rests_until = now + kRestAfterFailure;
  if (turn.cost > Clock::duration::zero())
    route.times.Record(turn.key, turn.rows, now - turn.start);
}

void Batcher::ScheduleWork(Executor* executor) {
  if (executor == nullptr) return;
  executor->workers.Schedule(
      [this, executor] { Work(*executor, std::unique_lock(mutex_)); });
}

absl::Status Batcher::Admit(Queue& queue, const EntryPtr& entry,
                            Entries& ended) {
  if (draining_) return ShuttingDown();
  if (!CheckRoom(queue, *entry).ok()) {
    DropAbandoned(queue, ended);
    ApplyTimeouts(queue, ended);
    RETURN_IF_ERROR(CheckRoom(queue, *entry));
  }
  bytes_ += entry->bytes;
  queue.bytes += entry->bytes;
  for (const RowGroup& group : entry->groups) queue.rows += group.rows;
  entry->place = queue.waiting.insert(queue.waiting.end(), entry);
  entry->MoveBack();
  queue.first_timeout = std::min(queue.first_timeout, entry->timeout);
  queue.target.OnQueueDepth(std::ssize(queue.waiting));
  if (!std::exchange(queue.in_rota, true)) rota_.push_back(&queue);
  return absl::OkStatus();
}

absl::Status Batcher::CheckRoom(const Queue& queue, const Entry& entry) const {
  const size_t bytes = entry.bytes;
  const auto full = [](const auto&... reason) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: ", reason...,
                     "; try again later, or send fewer requests at once"));
  };
  if (queue.waiting.size() >= options_.max_waiting_jobs) {
    return full(queue.waiting.size(), " requests wait for this model");
  }
  if (const size_t most = queue.policy.PolicyAt(entry.level).max_jobs;
      most > 0 &&
      std::ranges::count(queue.waiting, entry.level, &Entry::level) >= most) {
    return full("max_queue_size is ", most);
  }
  if (queue.bytes + bytes > options_.max_bytes_per_model) {
    return full("one model's requests may hold ", options_.max_bytes_per_model,
                " bytes");
  }
  if (bytes_ + bytes > options_.max_bytes) {
    return full("all requests together may hold ", options_.max_bytes,
                " bytes");
  }
  return absl::OkStatus();
}

void Batcher::DropAbandoned(Queue& queue, Entries& ended) {
  for (auto next = queue.waiting.begin(); next != queue.waiting.end();) {
    const EntryPtr entry = *next++;
    DropIfAbandoned(entry, ended);
  }
}

bool Batcher::DropIfAbandoned(const EntryPtr& entry, Entries& ended) {
  const Caller& caller = entry->job.caller;
  if (options_.now() >= caller.deadline) {
    Settle(entry,
           absl::DeadlineExceededError("the deadline passed in the queue"),
           ended);
  } else if (caller.cancelled && caller.cancelled()) {
    Settle(entry, absl::CancelledError("the caller cancelled the request"),
           ended);
  }
  return !entry->waiting();
}

void Batcher::ApplyTimeouts(Queue& queue, Entries& ended) {
  if (queue.first_timeout == Clock::time_point::max()) return;
  const Clock::time_point now = options_.now();
  if (now < queue.first_timeout) return;
  queue.first_timeout = Clock::time_point::max();
  for (const EntryPtr& entry :
       Entries(queue.waiting.begin(), queue.waiting.end())) {
    if (entry->is_deferred || entry->next_row > 0) continue;
    if (now < entry->timeout) {
      queue.first_timeout = std::min(queue.first_timeout, entry->timeout);
    } else if (queue.policy.PolicyAt(entry->level).defers) {
      entry->is_deferred = true;
      entry->MoveBack();
    } else {
      Settle(
          entry,
          absl::UnavailableError("the request's timeout expired in the queue"),
          ended);
    }
  }
}

// Whether its policy keeps the next batch from starting.
bool Batcher::IsHeld(Queue& queue) {
  const QueuePolicy& policy = queue.policy;
  if (queue.waiting.empty()) return false;
  if (policy.max_running_batches > 0 &&
      queue.running_batches >= policy.max_running_batches)
    return true;
  if (policy.max_delay == Clock::duration::zero() || !options_.wake_at ||
      draining_ || queue.waiting.front()->groups.front().key.empty() ||
      policy.Suffices(queue.rows - queue.running_rows)) {
    return false;
  }
  const Clock::time_point due =
      std::ranges::min(queue.waiting, {}, &Entry::submitted)->submitted +
      policy.max_delay;
  if (options_.now() >= due) return false;
  if (std::exchange(queue.wake_time, due) != due) options_.wake_at(due);
  return true;
}

// Claims play no part, so that a claimed worker comes to the same choice.
Batcher::Route& Batcher::ChooseRoute(Queue& queue) const {
  if (queue.routes.size() == 1 || queue.waiting.empty()) return queue.routes[0];
  const std::string& key = queue.waiting.front()->groups.front().key;
  const Clock::time_point now = options_.now();
  const int64_t rows = queue.rows - queue.running_rows;
  std::vector<Offer> offers;
  for (const Route& route : queue.routes) {
    const Executor& executor = route.executor;
    Offer& offer = offers.emplace_back(Offer{
        .is_free = std::ssize(executor.due) < executor.max_busy_workers,
        .next_batch =
            route.times.Estimate(key, std::min(rows, route.last_rows), now),
        .all_rows = route.times.Estimate(key, rows, now)});
    // A batch that is late may well be as late again.
    if (!offer.is_free)
      offer.wait = std::abs(Seconds(*executor.due.begin() - now));
    if (now < route.rests_until) offer.next_batch = offer.all_rows = INFINITY;
  }
  return queue.routes[ChooseOffer(offers)];
}

Batcher::Turn Batcher::TakeTurn(Executor& executor, Entries& ended) {
  Turn turn;
  for (size_t i = 0; turn.slices.empty() && i < rota_.size();) {
    Queue& queue = *rota_[i];
    Route& route = ChooseRoute(queue);
    if (&route.executor != &executor || IsHeld(queue)) {
      ++i;
      continue;
    }
    rota_.erase(rota_.begin() + i);
    turn.queue = &queue;
    turn.route = &route;
    ApplyTimeouts(queue, ended);
    FillBatch(queue, turn, ended);
    queue.in_rota = !queue.waiting.empty();
    if (queue.in_rota) rota_.push_back(&queue);
  }
  return turn;
}

void Batcher::FillBatch(Queue& queue, Turn& turn, Entries& ended) {
  const QueuePolicy& policy = queue.policy;
  const int64_t waiting_rows = queue.rows - queue.running_rows;
  const int64_t stated = policy.BatchSizeFor(waiting_rows);
  int workers = turn.route->executor.max_busy_workers;
  if (policy.max_running_batches > 0)
    workers = std::min(workers, policy.max_running_batches);
  // Taking more jobs than this would leave other workers without any.
  const int64_t share = stated > 0 ? stated : CeilDiv(queue.rows, workers);
  int64_t room = 1;
  for (auto next = queue.waiting.begin();
       next != queue.waiting.end() && room > 0 && turn.rows < share;) {
    const EntryPtr entry = *next++;
    const RowGroup& group = entry->groups.front();
    if (!turn.slices.empty() && group.key != turn.key) continue;
    if (DropIfAbandoned(entry, ended)) continue;
    if (turn.slices.empty()) {
      turn.key = group.key;
      room = stated > 0 && !group.key.empty()
                 ? stated
                 : RoomFor(*turn.route, group, std::min(share, waiting_rows));
      if (policy.max_rows > 0 && !group.key.empty())
        room = std::min(room, policy.max_rows);
    }
    const int64_t count = std::min(room, group.rows);
    TakeRows(entry, count, turn);
    room = turn.key.empty() ? 0 : room - count;
  }
  // A job that needs more batches goes to the back, so that a large one does
  // not hold up the small ones behind it.
  if (!turn.entries.empty() && turn.entries.front()->waiting()) {
    turn.entries.front()->MoveBack();
  }
}

int64_t Batcher::RoomFor(Route& route, const RowGroup& group,
                         int64_t share) const {
  if (group.key.empty()) return group.rows_per_batch;
  if (options_.fixed_rows > 0) return options_.fixed_rows;
  if (route.executor.is_device)
    return DeviceBatchSize(share, group.rows_per_batch);
  return route.costs.NextSize(group.key, group.rows_per_batch);
}

void Batcher::TakeRows(const EntryPtr& entry, int64_t count, Turn& turn) {
  RowGroup& group = entry->groups.front();
  if (entry->next_row == 0) {
    const Clock::duration waited = options_.now() - entry->submitted;
    turn.queue->target.OnWaitEnded(waited);
    if (entry->job.times != nullptr) entry->job.times->queue = waited;
  }
  turn.slices.push_back({.job = &entry->job,
                         .rows = {entry->next_row, count},
                         .independent_rows = !group.key.empty()});
  turn.entries.push_back(entry);
  turn.rows += count;
  turn.queue->running_rows += count;
  ++entry->running_slices;
  entry->next_row += count;
  group.rows -= count;
  if (group.rows == 0) entry->groups.pop_front();
  if (!entry->waiting()) entry->LeaveQueue();
}

void Batcher::Settle(const EntryPtr& entry, const absl::Status& status,
                     Entries& ended) {
  entry->status.Update(status);
  if (!entry->status.ok() && entry->waiting()) entry->LeaveQueue();
  if (entry->waiting() || entry->running_slices > 0) return;
  bytes_ -= entry->bytes;
  entry->queue->bytes -= entry->bytes;
  ended.push_back(entry);
}

Batcher::Executor* Batcher::ClaimWorker() {
  const auto has_room = [](const auto& executor) {
    return executor->busy_workers < executor->max_busy_workers;
  };
  if (std::ranges::none_of(executors_, has_room)) return nullptr;
  for (Queue* queue : rota_) {
    Executor* const executor = &ChooseRoute(*queue).executor;
    if (!has_room(executor) || IsHeld(*queue)) continue;
    ++executor->busy_workers;
    ++busy_workers_;
    return executor;
  }
  return nullptr;
}

void Batcher::Finish(Entries& ended) {
  for (const EntryPtr& entry : ended) {
    Job job = std::move(entry->job);
    job.source.reset();  // Its memory is no longer counted.
    job.finish(entry->status);
  }
  ended.clear();
}

absl::Status ShuttingDown() {
  return absl::UnavailableError("the server is shutting down");
}

}  // namespace inferry
