#include "server/batching/batcher.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "server/batching/batch_costs.h"
#include "server/batching/width_costs.h"

namespace inferry {
namespace {

// Waking a worker takes longer than such a run.
constexpr std::chrono::microseconds kTrivialRunTime(50);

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

 private:
  BatchTarget& target_;
  const std::function<Clock::duration()>& time_;
  bool has_run_ = false;
  Clock::duration cost_ = {};
};

}  // namespace

struct Batcher::Queue {
  BatchTarget& target;
  const Clock::duration row_cost;
  BatchCosts costs;
  WidthCosts widths;
  std::list<EntryPtr> waiting;
  int64_t rows = 0;  // Waiting or running.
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
};

Batcher::Batcher(Workers& workers, BatcherOptions options)
    : workers_(workers),
      options_(std::move(options)),
      max_busy_workers_(
          std::max(workers.size() / std::max(options_.fixed_width, 1), 1)) {}

Batcher::~Batcher() = default;

Batcher::Queue& Batcher::AddQueue(BatchTarget& target,
                                  Clock::duration row_cost) {
  const std::lock_guard lock(mutex_);
  return *queues_.emplace_back(std::make_unique<Queue>(Queue{
      target, row_cost, BatchCosts(row_cost), WidthCosts(workers_.size())}));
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
  const bool wake = entry->status.ok() && ClaimWorker();
  if (wake && is_trivial && busy_workers_ == 1) {
    // Nothing else waits, and with the lock kept the turn is this job's.
    Work(std::move(lock));
  } else {
    lock.unlock();
    if (wake) ScheduleWork();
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
  // Rows that cannot be borrowed, such as pictures, have a cost of their own.
  return queue.row_cost > Clock::duration::zero() && !group.key.empty() &&
         group.rows <= kTrivialRunTime / queue.row_cost &&
         entry.job.source->Borrow({0, group.rows}).has_value();
}

void Batcher::Work(std::unique_lock<std::mutex> lock) {
  Entries ended;
  Turn turn = TakeTurn(ended);
  const bool wake_another = ClaimWorker();
  ChooseWidth(turn);
  lock.unlock();
  if (wake_another) ScheduleWork();
  Finish(ended);

  const Clock::duration cost = Run(turn);

  lock.lock();
  Learn(turn, cost);
  for (size_t i = 0; i < turn.slices.size(); ++i) {
    turn.queue->rows -= turn.slices[i].rows.count;
    --turn.entries[i]->running_slices;
    Settle(turn.entries[i], turn.slices[i].status, ended);
  }
  lock.unlock();
  Finish(ended);

  lock.lock();
  --busy_workers_;
  if (ClaimWorker()) {
    lock.unlock();
    ScheduleWork();
  } else {
    ++idle_spells_;
    if (busy_workers_ == 0) idle_.notify_all();
  }
}

void Batcher::ChooseWidth(Turn& turn) {
  ++turns_;
  turn.width = options_.fixed_width;
  if (turn.key.empty()) return;
  if (busy_workers_ == workers_.size()) {
    turn.load = Turn::Load::kFull;
    turn.changes = idle_spells_;
  } else if (busy_workers_ == 1 && turn.width == 0) {
    turn.load = Turn::Load::kAlone;
    turn.changes = turns_;
    turn.width = turn.queue->widths.NextWidth(turn.key, turn.rows);
  }
}

Clock::duration Batcher::Run(Turn& turn) {
  if (turn.slices.empty()) return {};
  const std::function<Clock::duration()> elapsed = [this] {
    return options_.now().time_since_epoch();
  };
  TimedTarget target(turn.queue->target, turn.load == Turn::Load::kFull
                                             ? options_.thread_time
                                             : elapsed);
  RunBatch(turn.slices, target, turn.width, workers_);
  return target.cost();
}

void Batcher::Learn(const Turn& turn, Clock::duration cost) {
  if (turn.load == Turn::Load::kFull && turn.changes == idle_spells_) {
    turn.queue->costs.Record(turn.key, turn.rows, cost);
  } else if (turn.load == Turn::Load::kAlone && turn.changes == turns_) {
    turn.queue->widths.Record(turn.key, turn.rows, turn.width, cost);
  }
}

void Batcher::ScheduleWork() {
  workers_.Schedule([this] { Work(std::unique_lock(mutex_)); });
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

Batcher::Turn Batcher::TakeTurn(Entries& ended) {
  Turn turn;
  while (turn.slices.empty() && !rota_.empty()) {
    Queue& queue = *rota_.front();
    rota_.pop_front();
    turn.queue = &queue;
    FillBatch(queue, turn, ended);
    queue.in_rota = !queue.waiting.empty();
    if (queue.in_rota) rota_.push_back(&queue);
  }
  return turn;
}

void Batcher::FillBatch(Queue& queue, Turn& turn, Entries& ended) {
  // Taking more jobs than this would leave other workers without any.
  const int64_t share =
      (queue.rows + max_busy_workers_ - 1) / max_busy_workers_;
  int64_t room = 1;
  for (auto next = queue.waiting.begin();
       next != queue.waiting.end() && room > 0 && turn.rows < share;) {
    const EntryPtr entry = *next++;
    const RowGroup& group = entry->groups.front();
    if (!turn.slices.empty() && group.key != turn.key) continue;
    if (DropIfAbandoned(entry, ended)) continue;
    if (turn.slices.empty()) {
      turn.key = group.key;
      room = RoomFor(queue, group);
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

int64_t Batcher::RoomFor(Queue& queue, const RowGroup& group) const {
  if (group.key.empty()) return group.rows_per_batch;
  if (options_.fixed_rows > 0) return options_.fixed_rows;
  return queue.costs.NextSize(group.key, group.rows_per_batch);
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

bool Batcher::ClaimWorker() {
  if (rota_.empty() || busy_workers_ >= max_busy_workers_) return false;
  ++busy_workers_;
  return true;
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
