// Runs a plan on a GPU: its imports go in through staging memory, its steps are
// replayed from a recording where the driver makes them, and its results come
// back in one copy. A long plan runs in pieces, with a checkpoint after each.

#ifndef ENGINE_RUNTIME_DEVICE_DEVICE_PLAN_H_
#define ENGINE_RUNTIME_DEVICE_DEVICE_PLAN_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/device/device_segment.h"
#include "engine/runtime/plan.h"
#include "engine/tensor/box_filter.h"

namespace inferry {

// Thread-safe.
class DevicePlan {
 public:
  // Has each step run alone, and is told of it once it has finished.
  struct Watcher {
    bool wants_outputs = false;
    std::function<absl::Status(const Plan::BoundStep& step,
                               std::chrono::steady_clock::time_point start,
                               const Tensor& output)>
        on_step;
  };

  // `imports` are those that `plan` was made for.
  static absl::StatusOr<std::unique_ptr<DevicePlan>> Create(
      const Plan& plan, const DeviceSegment& segment,
      std::span<const Tensor> imports);

  // What a run needs on the device.
  size_t run_bytes() const { return run_bytes_; }

  // Whether a routine of that same `plan` has since been tuned, or has failed.
  bool IsOutdated(const Plan& plan) const;

  struct RunOptions {
    const Watcher* watcher = nullptr;
    // Whether nothing that an earlier run left may pass for a result.
    bool scrubs = false;
    // Its `output` is a place among the exports, which no step reads later.
    std::optional<BoxFilter> filter;
  };

  // The exports of that same `plan`. `pool` shares out large copies.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan,
                                          std::span<const Tensor> imports,
                                          ThreadPool& pool,
                                          const RunOptions& options) const;

 private:
  // What one lane has of this plan. Only the lane's holder touches it.
  struct Replay {
    uint64_t generation = 0;  // The lane's, when the steps last ran on it.
    // The shortest that a run has taken.
    std::optional<std::chrono::steady_clock::duration> time;
    std::vector<std::unique_ptr<gpu::Recording>>
        recordings;  // One for each piece.
    bool cannot_record = false;
  };
  class Pass;

  explicit DevicePlan(const DeviceSegment& segment) : segment_(segment) {}

  const DeviceSegment& segment_;
  // Offsets in a lane's memory and, up to the arena, in its staging too.
  std::vector<size_t> imports_;
  size_t faults_ = 0;
  std::vector<size_t> fault_of_step_;
  size_t faults_end_ = 0;
  std::vector<size_t> results_;
  size_t arena_ = 0;
  size_t scratch_ = 0;
  size_t run_bytes_ = 0;

  Launch draw_;  // From records of pictures in the scratch.
  mutable std::atomic<int64_t> checked_round_ = -1;
  mutable std::array<Replay, gpu::kLanes> replays_;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_DEVICE_DEVICE_PLAN_H_
