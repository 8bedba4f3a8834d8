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
#include "server/batching/width_costs.h"

namespace inferry {
namespace {

// Waking a worker takes longer than such a run.
constexpr std::chrono::microseconds kTrivialRunTime(50);
// A broken device fails at once, which would look like finishing first.
constexpr std::chrono::seconds kRestAfterFailure(5);

// Times the run of a batch that succeeds in one piece.
class TimedTarget final : public BatchTarget {
 public:
  TimedTarget(BatchTarget& target, const std::function<Clock::duration()>& time)
      : target_(target), time_(time) {}

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          int64_t rows, int width) override {
    const bool is_first = !std::exchange(has_run_, true);
    const Clock::duration start = time_();
    absl::StatusOr<std::vector<Tensor>> outputs =
        target_.Run(inputs, rows, width);
    if (is_first && outputs.ok()) cost_ = time_() - start;
    is_broken_ |= absl::IsInternal(outputs.status()) ||
                  absl::IsDataLoss(outputs.status());
    return outputs;
  }
  void OnQueueDepth(int64_t requests) override {
    target_.OnQueueDepth(requests);
  }
  void OnWaitEnded(Clock::duration waited) override {
    target_.OnWaitEnded(waited);
  }

  // Zero if there was no such run.
  Clock::duration cost() const { return cost_; }
  // Whether a run failed for no fault of its inputs.
  bool is_broken() const { return is_broken_; }

 private:
  BatchTarget& target_;
  const std::function<Clock::duration()>& time_;
  bool has_run_ = false;
  bool is_broken_ = false;
  Clock::duration cost_ = {};
};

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
  std::vector<Route> routes;
  std::list<EntryPtr> waiting;
  int64_t rows = 0;  // Waiting or running.
  int64_t running_rows = 0;
  size_t bytes = 0;
  bool in_rota = false;
};

struct Batcher::Entry {
  Job job;
  Queue* queue = nullptr;
  size_t bytes = 0;
  Clock::time_point submitted;

  // The rows that no batch has taken yet.
  std::deque<RowGroup> groups;
  int64_t next_row = 0;
  std::list<EntryPtr>::iterator place;  // Valid while there are groups.

  int running_slices = 0;
  absl::Status status;

  bool waiting() const { return !groups.empty(); }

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

Batcher::Queue& Batcher::AddQueue(const std::vector<Placement>& placements) {
  auto queue = std::make_unique<Queue>(Queue{placements.front().target});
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

void Batcher::Submit(Queue& queue, Job job) {
  const auto entry = std::make_shared<Entry>();
  const std::vector<RowGroup> groups = job.source->Groups();
  entry->groups.assign(groups.begin(), groups.end());
  entry->bytes = job.source->ByteSize();
  entry->job = std::move(job);
  entry->queue = &queue;
  entry->submitted = options_.now();
  const bool is_trivial = IsTrivial(queue, *entry);

  Entries ended;
  std::unique_lock lock(mutex_);
  entry->status = Admit(queue, entry, ended);
  if (!entry->status.ok()) ended.push_back(entry);
  Executor* const claimed = entry->status.ok() ? ClaimWorker() : nullptr;
  if (claimed == &host_ && is_trivial && busy_workers_ == 1) {
    // Nothing else waits, and with the lock kept the turn is this job's.
    Work(host_, std::move(lock));
  } else {
    lock.unlock();
    ScheduleWork(claimed);
  }
  Finish(ended);
}

void Batcher::Drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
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
  const std::function<Clock::duration()> elapsed = [this] {
    return options_.now().time_since_epoch();
  };
  TimedTarget target(turn.route->target, turn.load == Turn::Load::kFull
                                             ? options_.thread_time
                                             : elapsed);
  RunBatch(turn.slices, target, turn.width, turn.route->executor.workers);
  turn.cost = target.cost();
  turn.found_broken = target.is_broken();
}

void Batcher::Learn(const Turn& turn) {
  Route& route = *turn.route;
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
  if (!CheckRoom(queue, entry->bytes).ok()) {
    DropAbandoned(queue, ended);
    RETURN_IF_ERROR(CheckRoom(queue, entry->bytes));
  }
  bytes_ += entry->bytes;
  queue.bytes += entry->bytes;
  for (const RowGroup& group : entry->groups) queue.rows += group.rows;
  entry->place = queue.waiting.insert(queue.waiting.end(), entry);
  queue.target.OnQueueDepth(std::ssize(queue.waiting));
  if (!std::exchange(queue.in_rota, true)) rota_.push_back(&queue);
  return absl::OkStatus();
}

absl::Status Batcher::CheckRoom(const Queue& queue, size_t bytes) const {
  const auto full = [](const auto&... reason) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: ", reason...,
                     "; try again later, or send fewer requests at once"));
  };
  if (queue.waiting.size() >= options_.max_waiting_jobs) {
    return full(queue.waiting.size(), " requests wait for this model");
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
    if (&route.executor != &executor) {
      ++i;
      continue;
    }
    rota_.erase(rota_.begin() + i);
    turn.queue = &queue;
    turn.route = &route;
    FillBatch(queue, turn, ended);
    queue.in_rota = !queue.waiting.empty();
    if (queue.in_rota) rota_.push_back(&queue);
  }
  return turn;
}

void Batcher::FillBatch(Queue& queue, Turn& turn, Entries& ended) {
  // Taking more jobs than this would leave other workers without any.
  const int64_t share =
      CeilDiv(queue.rows, turn.route->executor.max_busy_workers);
  int64_t room = 1;
  for (auto next = queue.waiting.begin();
       next != queue.waiting.end() && room > 0 && turn.rows < share;) {
    const EntryPtr entry = *next++;
    const RowGroup& group = entry->groups.front();
    if (!turn.slices.empty() && group.key != turn.key) continue;
    if (DropIfAbandoned(entry, ended)) continue;
    if (turn.slices.empty()) {
      turn.key = group.key;
      room = RoomFor(*turn.route, group,
                     std::min(share, queue.rows - queue.running_rows));
    }
    const int64_t count = std::min(room, group.rows);
    TakeRows(entry, count, turn);
    room = turn.key.empty() ? 0 : room - count;
  }
  // A job that needs more batches goes to the back, so that a large one does
  // not hold up the small ones behind it.
  if (!turn.entries.empty() && turn.entries.front()->waiting()) {
    queue.waiting.splice(queue.waiting.end(), queue.waiting,
                         turn.entries.front()->place);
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
    turn.queue->target.OnWaitEnded(options_.now() - entry->submitted);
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
    if (!has_room(executor)) continue;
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
