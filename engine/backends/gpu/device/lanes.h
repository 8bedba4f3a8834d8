// The streams of a device, each with the working memory of one run.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_LANES_H_
#define ENGINE_BACKENDS_GPU_DEVICE_LANES_H_

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/backends/gpu/driver/driver.h"
#include "engine/base/memory_scope.h"

namespace inferry::gpu {

inline constexpr int kLanes = 2;

// What one run uses alone. While one lane computes, another copies.
struct Lane {
  void DropMemory();
  void DropStaging();

  int index = 0;
  std::unique_ptr<Stream> stream;
  Reservation on_host;  // For `memory`, on a device that has none of its own.
  Memory memory;
  size_t bytes = 0;
  // Changes with `memory`, whose addresses recordings hold.
  uint64_t generation = 0;
  Reservation for_staging;
  std::shared_ptr<std::byte> staging;
  int small_runs = 0;  // In a row, that needed little of `memory`.
  // A driver may allocate lazily, and only a run then finds `memory` too large.
  bool is_too_large = false;
  WaitingLine::Time idle_since;
};

// Waits for its stream and returns the lane when it ends.
using LaneLease = std::shared_ptr<Lane>;

// The ledger counts what lanes hold of the host's memory as arenas, and takes
// it back from idle ones. Thread-safe.
class Lanes final : public Reclaimable {
 public:
  explicit Lanes(std::array<std::unique_ptr<Stream>, kLanes> streams);
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  // Waits for a free one, with checkpoints.
  absl::StatusOr<LaneLease> Take();

  // Frees the device's memory of each lane as it falls idle, and lends none,
  // until `is_enough`, which is asked every few milliseconds. Has checkpoints.
  absl::Status EmptyUntil(absl::FunctionRef<bool()> is_enough);

  // How long at least one has been in use.
  std::chrono::steady_clock::duration busy_time() const;

  void Reclaim(size_t bytes, WaitingLine::Time time) override;

 private:
  void Return(Lane& lane);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Lane, kLanes> lanes_;
  std::vector<Lane*> free_;
  int emptying_ = 0;  // Calls of EmptyUntil.
  std::chrono::steady_clock::time_point busy_since_;
  std::chrono::steady_clock::duration busy_time_ = {};
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_LANES_H_
