#include "engine/parallel/task_board.h"

#include <algorithm>
#include <optional>

#include "engine/parallel/spin.h"

namespace inferry {
namespace {

constexpr int kHalf = 32;

std::optional<int64_t> NextOf(uint64_t stretch) {
  const auto next = static_cast<uint32_t>(stretch);
  if (next >= stretch >> kHalf) return std::nullopt;
  return next;
}

std::optional<int64_t> Take(std::atomic<uint64_t>& stretch) {
  // Looking first leaves an empty stretch in every thread's cache.
  if (!NextOf(stretch.load(std::memory_order_relaxed))) return std::nullopt;
  return NextOf(stretch.fetch_add(1, std::memory_order_acquire));
}

}  // namespace

void TaskBoard::Post(int64_t count, const Body& body) {
  body_ = &body;
  control_ = RunScope::Current();
  unfinished_.store(count, std::memory_order_relaxed);
  const int64_t seats = std::min(count, std::ssize(stretches_));
  uint64_t begin = 0;
  for (int64_t seat = 0; seat < seats; ++seat) {
    const uint64_t end = count * (seat + 1) / seats;
    stretches_[seat].tasks.store(end << kHalf | begin,
                                 std::memory_order_release);
    begin = end;
  }
  ++loops_;
}

void TaskBoard::Work(int seat, const std::atomic<bool>* recall) {
  const int64_t loop = loops_;
  size_t at = seat;
  // The next loop starts at its own stretch again.
  for (size_t k = 0; k < stretches_.size() && loops_ == loop; ++k) {
    if (!WorkOn(stretches_[at], recall)) return;
    if (++at == stretches_.size()) at = 0;
  }
}

bool TaskBoard::WorkOn(Stretch& stretch, const std::atomic<bool>* recall) {
  std::optional<int64_t> task = Take(stretch.tasks);
  if (!task) return true;
  const RunScope scope(control_);
  int64_t finished = 0;
  bool stays = true;
  while (task) {
    (*body_)(*task);
    ++finished;
    stays = recall == nullptr || !recall->load(std::memory_order_relaxed);
    task = stays ? Take(stretch.tasks) : std::nullopt;
  }
  Report(finished);
  return stays;
}

void TaskBoard::Report(int64_t finished) {
  if (unfinished_.fetch_sub(finished) > finished || !owner_sleeps_) return;
  const std::scoped_lock lock(mutex_);
  finished_.notify_one();
}

// Most tasks end within the spin. A helper that is in a long one, or has lost
// its core, can use this one.
void TaskBoard::Await() {
  const auto is_finished = [this] { return unfinished_ == 0; };
  if (SpinUntil(is_finished)) return;
  std::unique_lock lock(mutex_);
  owner_sleeps_ = true;
  finished_.wait(lock, is_finished);
  owner_sleeps_ = false;
}

}  // namespace inferry
