// An open device, with what all its networks share.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_GPU_H_
#define ENGINE_BACKENDS_GPU_DEVICE_GPU_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/gpu/device/fallbacks.h"
#include "engine/backends/gpu/device/kernel_cache.h"
#include "engine/backends/gpu/device/lanes.h"
#include "engine/backends/gpu/device/routine_cache.h"
#include "engine/backends/gpu/driver/driver.h"
#include "engine/tensor/tensor.h"

namespace inferry::gpu {

constexpr size_t Aligned(size_t bytes) {
  return (bytes + kDeviceAlignment - 1) / kDeviceAlignment * kDeviceAlignment;
}

// Tensors that stay on the device.
struct Resident {
  std::vector<Reservation> on_host;
  std::vector<Memory> memory;
  std::vector<Address> addresses;  // One for each tensor.
};

struct GpuOptions {
  // For a server, whose requests must not wait while candidates are timed.
  bool tunes_when_idle = false;
  Fallbacks::Warn warn;
};

// Thread-safe. Outlives all that it gives out.
class Gpu {
 public:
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

  // Where the device is full, these two take the memory of the other lane once
  // its run has ended, and then that of the models which the ledger may evict.
  absl::StatusOr<Resident> Upload(std::span<const Tensor> tensors);
  // Waits for a free lane, with checkpoints, and gives it at least so much
  // memory and staging.
  absl::StatusOr<LaneLease> TakeLane(size_t bytes, size_t staging_bytes);

  size_t weight_bytes() const { return weight_bytes_; }
  size_t working_bytes() const { return working_bytes_; }
  // How long at least one lane has been in use.
  std::chrono::steady_clock::duration busy_time() const {
    return lanes_.busy_time();
  }

 private:
  Gpu(std::string name, std::unique_ptr<Device> device,
      std::array<std::unique_ptr<Stream>, kLanes> streams,
      const GpuOptions& options);

  // These add the bytes to `count` while the memory lives. No model is evicted
  // unless that makes room for all that is `needed`, now and in later calls.
  absl::StatusOr<Memory> Allocate(size_t bytes, size_t needed,
                                  std::atomic<size_t>& count);
  absl::StatusOr<Memory> AllocateInEmptyLanes(
      size_t bytes, std::atomic<size_t>& count,
      std::chrono::steady_clock::time_point start);
  absl::StatusOr<Memory> TryAllocate(size_t bytes, std::atomic<size_t>& count);
  // Nothing, if the device has memory of its own.
  absl::StatusOr<Reservation> ReserveOnHost(MemoryKind kind,
                                            size_t bytes) const;
  absl::Status Reserve(Lane& lane, size_t bytes, size_t staging_bytes);
  void TuneWhenIdle(const std::stop_token& stop);

  const std::string name_;
  const std::unique_ptr<Device> device_;
  std::atomic<size_t> weight_bytes_ = 0;
  std::atomic<size_t> working_bytes_ = 0;
  // The tuner takes memory that is not counted, and gives way to those who
  // wait.
  std::atomic<bool> is_tuning_ = false;
  std::atomic<int> waiting_for_room_ = 0;
  KernelCache kernels_;

  Fallbacks fallbacks_;
  RoutineCache routines_;

  std::mutex upload_mutex_;
  std::unique_ptr<Stream> upload_stream_;

  Lanes lanes_;

  std::jthread tuner_;  // Last, so that it ends first.
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_GPU_H_
