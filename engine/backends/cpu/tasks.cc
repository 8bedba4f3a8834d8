#include "engine/backends/cpu/tasks.h"

#include <algorithm>
#include <atomic>

#include "engine/backends/cpu/subnormals.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/memory/pages.h"

namespace inferry::cpu {
namespace {

// One outsized request must not leave every thread holding its scratch.
constexpr size_t kMaxKeptScratch = size_t{16} << 20;

class Scratch {
 public:
  absl::StatusOr<std::byte*> Reserve(size_t bytes) {
    if (bytes > bytes_) {
      *this = {};
      bytes = CeilDiv(bytes, kHugePageBytes) * kHugePageBytes;
      ASSIGN_OR_RETURN(memory_, AllocatePages(bytes));
      bytes_ = bytes;
    }
    return memory_.get();
  }

  void Trim() {
    if (bytes_ > kMaxKeptScratch) *this = {};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t bytes_ = 0;
};

thread_local Scratch task_scratch;
thread_local Scratch launch_scratch;

}  // namespace

absl::Status RunTasks(const RunArgs& run, int64_t count,
                      absl::FunctionRef<absl::Status(int64_t)> body) {
  std::atomic<bool> failed = false;
  absl::Status failure;
  run.pool.ParallelFor(count, run.width, [&](int64_t i) {
    if (failed.load(std::memory_order_relaxed)) return;
    absl::Status status = CatchExceptions([&] {
      RETURN_IF_ERROR(Checkpoint());
      return body(i);
    });
    if (!status.ok() && !failed.exchange(true)) failure = std::move(status);
    task_scratch.Trim();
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
  ASSIGN_OR_RETURN(std::byte* const memory, launch_scratch.Reserve(bytes));
  absl::Status status = body(memory);
  launch_scratch.Trim();
  return status;
}

}  // namespace inferry::cpu
