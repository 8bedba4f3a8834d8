// An open device, with what all its networks share.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_GPU_H_
#define ENGINE_BACKENDS_GPU_DEVICE_GPU_H_

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/gpu/device/fallbacks.h"
#include "engine/backends/gpu/device/kernel_cache.h"
#include "engine/backends/gpu/device/routine_cache.h"
#include "engine/backends/gpu/driver/driver.h"
#include "engine/tensor/tensor.h"

namespace inferry::gpu {

constexpr size_t Aligned(size_t bytes) {
  return (bytes + kDeviceAlignment - 1) / kDeviceAlignment * kDeviceAlignment;
}

// Tensors that stay on the device.
struct Resident {
  std::vector<Memory> memory;
  std::vector<Address> addresses;  // One for each tensor.
};

// What one run uses alone. While one lane computes, another copies.
struct Lane {
  int index = 0;
  std::unique_ptr<Stream> stream;
  Memory memory;
  size_t bytes = 0;
  // Changes with `memory`, whose addresses recordings hold.
  uint64_t generation = 0;
  std::shared_ptr<std::byte> staging;
  size_t staging_bytes = 0;
  int small_runs = 0;  // In a row, that needed little of `memory`.
  // A driver may allocate lazily, and only a run then finds `memory` too large.
  bool is_too_large = false;
};

struct GpuOptions {
  // For a server, whose requests must not wait while candidates are timed.
  bool tunes_when_idle = false;
  Fallbacks::Warn warn;
};

// Thread-safe. Outlives all that it gives out.
class Gpu {
 public:
  static constexpr int kLanes = 2;

  // Waits for its stream and returns the lane when it ends.
  using LaneLease = std::shared_ptr<Lane>;

  // `name` is the context's, as in "cuda:0".
  static absl::StatusOr<std::shared_ptr<Gpu>> Create(
      std::string name, std::unique_ptr<Device> device,
      const GpuOptions& options = {});

  const std::string& name() const { return name_; }
  const DeviceInfo& info() const { return device_->info(); }

  absl::StatusOr<const Function*> FunctionFor(const std::string& source) {
    return kernels_.FunctionFor(source);
  }
  RoutineCache& routines() { return routines_; }
  Fallbacks& fallbacks() { return fallbacks_; }
  absl::Status CheckHealth() const { return device_->CheckHealth(); }

  absl::StatusOr<Resident> Upload(std::span<const Tensor> tensors);

  // Waits for a free lane, with checkpoints, and gives it at least so much
  // memory and staging.
  absl::StatusOr<LaneLease> TakeLane(size_t bytes, size_t staging_bytes);

  size_t weight_bytes() const { return weight_bytes_; }
  size_t working_bytes() const { return working_bytes_; }
  // How long at least one lane has been in use.
  std::chrono::steady_clock::duration busy_time() const;

 private:
  Gpu(std::string name, std::unique_ptr<Device> device,
      const GpuOptions& options);

  absl::StatusOr<Memory> Allocate(size_t bytes, std::atomic<size_t>& count);
  absl::Status Reserve(Lane& lane, size_t bytes, size_t staging_bytes);
  void ReturnLane(Lane& lane);
  void TuneWhenIdle(const std::stop_token& stop);

  const std::string name_;
  const std::unique_ptr<Device> device_;
  std::atomic<size_t> weight_bytes_ = 0;
  std::atomic<size_t> working_bytes_ = 0;
  KernelCache kernels_;

  Fallbacks fallbacks_;
  RoutineCache routines_;

  std::mutex upload_mutex_;
  std::unique_ptr<Stream> upload_stream_;

  mutable std::mutex lanes_mutex_;
  std::condition_variable lane_returned_;
  std::array<Lane, kLanes> lanes_;
  std::vector<Lane*> free_lanes_;
  std::chrono::steady_clock::time_point busy_since_;
  std::chrono::steady_clock::duration busy_time_ = {};

  std::jthread tuner_;  // Last, so that it ends first.
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_GPU_H_
