// The threads that a load may use. Thread-safe.

#ifndef ENGINE_WEIGHTS_LOAD_THREADS_H_
#define ENGINE_WEIGHTS_LOAD_THREADS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/parallel/thread_pool.h"

namespace inferry {

struct LoadThreads {
  // Calls `work` for each index, in about their order, until one fails or
  // throws.
  absl::Status ForEach(size_t count,
                       absl::FunctionRef<absl::Status(size_t)> work) const {
    std::atomic<size_t> next = 0;
    std::mutex mutex;
    absl::Status first_error;
    const auto take = [&](int64_t /*task*/) {
      const size_t index = next++;
      if (index >= count) return;
      const absl::Status status = CatchExceptions([&] {
        RETURN_IF_ERROR(Checkpoint());
        return work(index);
      });
      if (status.ok()) return;
      next = count;
      const std::scoped_lock lock(mutex);
      first_error.Update(status);
    };
    pool.ParallelFor(static_cast<int64_t>(count), width, take);
    return first_error;
  }

  ThreadPool& pool;
  int width = 1;  // The calling thread, and idle workers up to so many in all.
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_LOAD_THREADS_H_
