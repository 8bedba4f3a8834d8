#include "engine/backends/cpu/tasks.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "engine/backends/cpu/subnormals.h"
#include "engine/base/checkpoint.h"
#include "engine/base/ledger.h"
#include "engine/base/status.h"
#include "engine/memory/pages.h"

namespace inferry::cpu {
namespace {

// One outsized request must not leave every thread holding its scratch.
constexpr size_t kMaxKeptScratch = size_t{16} << 20;
// Small models would otherwise cost every thread a whole huge page.
constexpr size_t kSmallScratch = size_t{256} << 10;

// One thread's. Between its uses, the ledger may free it from any other.
class Scratch final : public Reclaimable {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (is_listed_) Ledger::Get().RemoveCache(*this);
  }

  bool is_in_use() const { return is_in_use_; }

  // Begins a use, if none is under way.
  absl::StatusOr<std::byte*> Reserve(size_t bytes) {
    if (!std::exchange(is_in_use_, true)) {
      while (!TryLock()) std::this_thread::yield();
      idle_since_.reset();
    }
    if (bytes > bytes_) {
      if (!is_listed_) Ledger::Get().AddCache(MemoryKind::kScratch, *this);
      is_listed_ = true;
      TakeMemory();
      const size_t unit =
          bytes <= kSmallScratch ? kSmallScratch : kHugePageBytes;
      bytes = CeilDiv(bytes, unit) * unit;
      ASSIGN_OR_RETURN(memory_, AllocatePages(bytes));
      bytes_ = bytes;
    }
    return memory_.get();
  }

  void EndUse() {
    if (!std::exchange(is_in_use_, false)) return;
    if (bytes_ > kMaxKeptScratch) TakeMemory();
    Unlock();
  }

  // It is idle from the first call that finds it so: tasks read no clock.
  void Reclaim(size_t /*bytes*/, WaitingLine::Time time) override {
    if (!TryLock()) return;
    if (!idle_since_) idle_since_ = std::chrono::steady_clock::now();
    const auto freed = *idle_since_ <= time ? TakeMemory() : nullptr;
    Unlock();
  }

 private:
  // Not a mutex, since a thread that holds it may be the one that reclaims.
  bool TryLock() { return !locked_.test_and_set(std::memory_order_acquire); }
  void Unlock() { locked_.clear(std::memory_order_release); }

  std::shared_ptr<std::byte> TakeMemory() {
    bytes_ = 0;
    return std::exchange(memory_, nullptr);
  }

  bool is_listed_ = false;
  bool is_in_use_ = false;
  std::atomic_flag locked_;  // Guards the rest.
  std::shared_ptr<std::byte> memory_;
  size_t bytes_ = 0;
  std::optional<WaitingLine::Time> idle_since_;
};

thread_local Scratch task_scratch;
thread_local Scratch launch_scratch;

}  // namespace

absl::Status RunTasks(const RunArgs& run, int64_t count,
                      absl::FunctionRef<absl::Status(int64_t)> body) {
  std::atomic<bool> failed = false;
  absl::Status failure;
  run.team.ParallelFor(count, [&](int64_t i) {
    if (failed.load(std::memory_order_relaxed)) return;
    const bool is_outer_tasks = task_scratch.is_in_use();
    absl::Status status = CatchExceptions([&] {
      RETURN_IF_ERROR(Checkpoint());
      return body(i);
    });
    if (!status.ok() && !failed.exchange(true)) failure = std::move(status);
    if (!is_outer_tasks) task_scratch.EndUse();
  });
  return failure;
}

absl::Status RunProductTasks(const RunArgs& run, int64_t count,
                             absl::FunctionRef<absl::Status(int64_t)> body) {
  return RunTasks(run, count, [&](int64_t i) {
    [[maybe_unused]] const SubnormalsAsZero fast;
    return body(i);
  });
}

absl::Status RunRanges(const RunArgs& run, int64_t count, int64_t item_size,
                       absl::FunctionRef<absl::Status(int64_t, int64_t)> body) {
  // Dividing takes as long as a small step.
  if (count == 1)
    return RunTasks(run, 1, [&](int64_t /*task*/) { return body(0, 1); });
  const int64_t items = CeilDiv(kGrain, std::max<int64_t>(item_size, 1));
  const int64_t tasks = CeilDiv(count, items);
  return RunTasks(run, tasks, [&](int64_t i) {
    return body(count * i / tasks, count * (i + 1) / tasks);
  });
}

absl::StatusOr<std::byte*> ThreadScratch(size_t bytes) {
  return task_scratch.Reserve(bytes);
}

absl::Status WithLaunchScratch(
    size_t bytes, absl::FunctionRef<absl::Status(std::byte*)> body) {
  const absl::Cleanup end = [] { launch_scratch.EndUse(); };
  ASSIGN_OR_RETURN(std::byte* const memory, launch_scratch.Reserve(bytes));
  return body(memory);
}

}  // namespace inferry::cpu
