// How kernels spread their work over a run's threads. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_TASKS_H_
#define ENGINE_BACKENDS_CPU_TASKS_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/backends/backend.h"

namespace inferry::cpu {

// Elements that are worth handing to another thread: some microseconds' work.
inline constexpr int64_t kGrain = 8192;
// The multiplications in vector code that a Pacer counts as one unit of work.
inline constexpr int64_t kProductsPerWork = 32;
// About the most in one task, where the cut is free: a few milliseconds' work.
// A worker that helps a run can turn to other work only between tasks.
inline constexpr int64_t kMaxTaskProducts = int64_t{1} << 27;

// Calls body(i) for each i in [0, count), and returns one of the failures.
// What `body` throws is a failure too, as is the error of the checkpoint before
// each task. After a failure the other tasks are skipped. A task that can take
// many milliseconds should have a Pacer.
absl::Status RunTasks(const RunArgs& run, int64_t count,
                      absl::FunctionRef<absl::Status(int64_t)> body);

// The same for products, which take subnormal numbers as zero.
absl::Status RunProductTasks(const RunArgs& run, int64_t count,
                             absl::FunctionRef<absl::Status(int64_t)> body);

// Covers [0, count) with calls of body(begin, end), each of about kGrain
// elements when one item stands for `item_size`.
absl::Status RunRanges(const RunArgs& run, int64_t count, int64_t item_size,
                       absl::FunctionRef<absl::Status(int64_t, int64_t)> body);

// Aligned working memory of the calling thread, valid until its next call.
// For use inside one task of RunTasks or RunRanges.
absl::StatusOr<std::byte*> ThreadScratch(size_t bytes);

// Calls `body` with aligned working memory that all tasks of one launch may
// share. The calling thread keeps it for its next launch. Calls do not nest.
absl::Status WithLaunchScratch(
    size_t bytes, absl::FunctionRef<absl::Status(std::byte*)> body);

constexpr size_t AlignUp(size_t bytes) {
  return (bytes + kTensorAlignment - 1) / kTensorAlignment * kTensorAlignment;
}

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_TASKS_H_
