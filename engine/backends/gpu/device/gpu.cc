#include "engine/backends/gpu/device/gpu.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry::gpu {
namespace {

using Clock = std::chrono::steady_clock;

// Weights share allocations of up to this size. OpenCL devices limit one to a
// part of their memory.
constexpr size_t kWeightBlockBytes = size_t{128} << 20;
// One huge request must not hold its memory for ever.
constexpr size_t kAlwaysKeptBytes = size_t{256} << 20;
constexpr int kSmallRunsBeforeShrinking = 1000;

size_t Mebibytes(size_t bytes) { return CeilDiv(bytes, 1 << 20); }

}  // namespace

Gpu::Gpu(std::string name, std::unique_ptr<Device> device,
         const GpuOptions& options)
    : name_(std::move(name)),
      device_(std::move(device)),
      kernels_(*device_, KernelCacheFolder()),
      fallbacks_(name_, options.warn),
      routines_(*device_, fallbacks_, KernelCacheFolder(),
                options.tunes_when_idle) {}

absl::StatusOr<std::shared_ptr<Gpu>> Gpu::Create(std::string name,
                                                 std::unique_ptr<Device> device,
                                                 const GpuOptions& options) {
  std::shared_ptr<Gpu> gpu(
      new Gpu(std::move(name), std::move(device), options));
  ASSIGN_OR_RETURN(gpu->upload_stream_, gpu->device_->NewStream());
  for (int i = 0; i < kLanes; ++i) {
    Lane& lane = gpu->lanes_[i];
    lane.index = i;
    ASSIGN_OR_RETURN(lane.stream, gpu->device_->NewStream());
    gpu->free_lanes_.push_back(&lane);
  }
  if (options.tunes_when_idle && !gpu->info().tuning.empty()) {
    RETURN_IF_ERROR(CatchExceptions([&] {
      gpu->tuner_ =
          std::jthread(std::bind_front(&Gpu::TuneWhenIdle, gpu.get()));
      return absl::OkStatus();
    }));
  }
  return gpu;
}

void Gpu::TuneWhenIdle(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kQuietTime(100);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stop.stop_requested() && CheckHealth().ok()) {
    const Clock::duration before = busy_time();
    stopped.wait_for(lock, stop, kQuietTime, [] { return false; });
    const auto was_disturbed = [&] { return busy_time() != before; };
    while (!stop.stop_requested() && routines_.HasUntuned() &&
           !was_disturbed()) {
      CatchExceptions([&] {
        routines_.TuneNext(was_disturbed);
        return absl::OkStatus();
      }).IgnoreError();
    }
  }
}

absl::StatusOr<Memory> Gpu::Allocate(size_t bytes, std::atomic<size_t>& count) {
  absl::StatusOr<Memory> memory = device_->Allocate(bytes);
  if (absl::IsResourceExhausted(memory.status())) {
    return absl::ResourceExhaustedError(absl::StrCat(
        name_, " has no room for ", Mebibytes(bytes), " MiB more: of its ",
        Mebibytes(info().memory_bytes), " MiB, weights take ",
        Mebibytes(weight_bytes_), " and runs ", Mebibytes(working_bytes_), " (",
        memory.status().message(), ")"));
  }
  RETURN_IF_ERROR(memory.status());
  count += bytes;
  return Memory(memory->get(),
                [owner = *memory, &count, bytes](void*) { count -= bytes; });
}

absl::StatusOr<Resident> Gpu::Upload(std::span<const Tensor> tensors) {
  Resident resident;
  for (size_t first = 0; first < tensors.size();) {
    size_t bytes = 0;
    size_t end = first;
    do {
      resident.addresses.push_back({nullptr, bytes});
      bytes += Aligned(tensors[end++].byte_size());
    } while (end < tensors.size() &&
             bytes + tensors[end].byte_size() <= kWeightBlockBytes);
    ASSIGN_OR_RETURN(resident.memory.emplace_back(),
                     Allocate(std::max(bytes, Aligned(1)), weight_bytes_));
    for (; first < end; ++first) {
      resident.addresses[first].memory = resident.memory.back().get();
    }
  }
  const std::scoped_lock lock(upload_mutex_);
  absl::Status status;
  for (size_t i = 0; i < tensors.size() && status.ok(); ++i) {
    if (tensors[i].size() == 0) continue;
    status = upload_stream_->Upload(tensors[i].bytes(), resident.addresses[i],
                                    tensors[i].byte_size());
  }
  status.Update(upload_stream_->Finish());
  RETURN_IF_ERROR(status);
  return resident;
}

absl::Status Gpu::Reserve(Lane& lane, size_t bytes, size_t staging_bytes) {
  const bool is_small = lane.bytes > std::max(kAlwaysKeptBytes, 4 * bytes);
  lane.small_runs = is_small ? lane.small_runs + 1 : 0;
  const bool shrinks = lane.small_runs > kSmallRunsBeforeShrinking;
  if (bytes > lane.bytes || shrinks) {
    lane.memory = nullptr;
    lane.bytes = 0;
    ++lane.generation;
    ASSIGN_OR_RETURN(lane.memory, Allocate(bytes, working_bytes_));
    lane.bytes = bytes;
  }
  if (staging_bytes > lane.staging_bytes || shrinks) {
    lane.staging = nullptr;
    lane.staging_bytes = 0;
    ASSIGN_OR_RETURN(lane.staging, device_->AllocateStaging(staging_bytes));
    lane.staging_bytes = staging_bytes;
  }
  return absl::OkStatus();
}

absl::StatusOr<Gpu::LaneLease> Gpu::TakeLane(size_t bytes,
                                             size_t staging_bytes) {
  std::unique_lock lock(lanes_mutex_);
  constexpr std::chrono::milliseconds kCheckpointPause(5);
  while (!lane_returned_.wait_for(lock, kCheckpointPause,
                                  [this] { return !free_lanes_.empty(); })) {
    lock.unlock();
    RETURN_IF_ERROR(Checkpoint());
    lock.lock();
  }
  if (free_lanes_.size() == kLanes) busy_since_ = Clock::now();
  // The last one used is the likeliest to have its memory and recordings.
  Lane* const lane = free_lanes_.back();
  free_lanes_.pop_back();
  lock.unlock();
  LaneLease lease(lane, [this](Lane* used) { ReturnLane(*used); });
  RETURN_IF_ERROR(Reserve(*lane, std::max(bytes, Aligned(1)),
                          std::max(staging_bytes, Aligned(1))));
  return lease;
}

void Gpu::ReturnLane(Lane& lane) {
  // A run that failed may have left work behind, and has its own error.
  lane.stream->Finish().IgnoreError();
  if (std::exchange(lane.is_too_large, false)) {
    lane.memory = nullptr;
    lane.bytes = 0;
  }
  const std::scoped_lock lock(lanes_mutex_);
  free_lanes_.push_back(&lane);
  if (free_lanes_.size() == kLanes) busy_time_ += Clock::now() - busy_since_;
  lane_returned_.notify_one();
}

Clock::duration Gpu::busy_time() const {
  const std::scoped_lock lock(lanes_mutex_);
  if (free_lanes_.size() == kLanes) return busy_time_;
  return busy_time_ + (Clock::now() - busy_since_);
}

}  // namespace inferry::gpu
