#include "engine/backends/gpu/device/gpu.h"

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry::gpu {
namespace {

using Clock = std::chrono::steady_clock;

// Weights share allocations of up to this size. OpenCL devices limit one to a
// part of their memory, which is at least a quarter.
constexpr size_t kWeightBlockBytes = size_t{128} << 20;
// One huge request must not hold its memory for ever.
constexpr size_t kAlwaysKeptBytes = size_t{256} << 20;
constexpr int kSmallRunsBeforeShrinking = 1000;

size_t Mebibytes(size_t bytes) { return CeilDiv(bytes, 1 << 20); }

}  // namespace

Gpu::Gpu(std::string name, std::unique_ptr<Device> device,
         std::array<std::unique_ptr<Stream>, kLanes> streams,
         const GpuOptions& options)
    : name_(std::move(name)),
      device_(std::move(device)),
      kernels_(*device_, KernelCacheFolder()),
      fallbacks_(name_, options.warn),
      routines_(*device_, fallbacks_, KernelCacheFolder(),
                options.tunes_when_idle),
      lanes_(std::move(streams)) {}

absl::StatusOr<std::shared_ptr<Gpu>> Gpu::Create(std::string name,
                                                 std::unique_ptr<Device> device,
                                                 const GpuOptions& options) {
  std::array<std::unique_ptr<Stream>, kLanes> streams;
  for (std::unique_ptr<Stream>& stream : streams) {
    ASSIGN_OR_RETURN(stream, device->NewStream());
  }
  std::shared_ptr<Gpu> gpu(
      new Gpu(std::move(name), std::move(device), std::move(streams), options));
  ASSIGN_OR_RETURN(gpu->upload_stream_, gpu->device_->NewStream());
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
    const auto was_disturbed = [&] {
      return busy_time() != before || waiting_for_room_ > 0;
    };
    while (!stop.stop_requested() && routines_.HasUntuned() &&
           !was_disturbed()) {
      is_tuning_ = true;
      CatchExceptions([&] {
        routines_.TuneNext(was_disturbed);
        return absl::OkStatus();
      }).IgnoreError();
      is_tuning_ = false;
    }
  }
}

absl::StatusOr<Memory> Gpu::TryAllocate(size_t bytes,
                                        std::atomic<size_t>& count) {
  count += bytes;
  // A driver that allocates lazily would say so too late.
  const absl::StatusOr<Memory> memory =
      weight_bytes_ + working_bytes_ > info().memory_bytes
          ? absl::ResourceExhaustedError("it is full")
          : device_->Allocate(bytes);
  if (!memory.ok()) {
    count -= bytes;
    return memory.status();
  }
  return Memory(memory->get(), [owner = *memory, &count, bytes](void*) mutable {
    owner = nullptr;
    count -= bytes;
  });
}

absl::StatusOr<Memory> Gpu::AllocateInEmptyLanes(size_t bytes,
                                                 std::atomic<size_t>& count,
                                                 Clock::time_point start) {
  absl::StatusOr<Memory> memory;
  RETURN_IF_ERROR(lanes_.EmptyUntil([&] {
    const bool is_last_try = (working_bytes_ == 0 && !is_tuning_) ||
                             Clock::now() - start > Ledger::Get().max_wait();
    memory = TryAllocate(bytes, count);
    return !absl::IsResourceExhausted(memory.status()) || is_last_try;
  }));
  return memory;
}

absl::StatusOr<Memory> Gpu::Allocate(size_t bytes, size_t needed,
                                     std::atomic<size_t>& count) {
  constexpr std::chrono::milliseconds kEvictionPause(2);
  const size_t capacity = info().memory_bytes;
  const Clock::time_point start = Clock::now();
  absl::StatusOr<Memory> memory = TryAllocate(bytes, count);
  const auto is_full = [&] {
    return absl::IsResourceExhausted(memory.status());
  };
  if (!is_full()) return memory;
  ++waiting_for_room_;
  const absl::Cleanup end = [this] { --waiting_for_room_; };
  size_t weights_when_emptied = SIZE_MAX;
  while (needed <= capacity) {
    const size_t weights = weight_bytes_;
    // Emptying the lanes stalls every model, so it must have a chance.
    if (weights + needed <= capacity && weights < weights_when_emptied) {
      weights_when_emptied = weights;
      memory = AllocateInEmptyLanes(bytes, count, start);
    } else {
      memory = TryAllocate(bytes, count);
    }
    if (!is_full()) return memory;
    // The libraries' own memory is not counted, so the lack may be larger.
    const size_t lack = std::max(weights + needed, capacity + 1) - capacity;
    if (!EvictFromDevice(name_, lack, Clock::now() - start) &&
        weight_bytes_ >= weights)
      break;
    RETURN_IF_ERROR(Checkpoint());
    std::this_thread::sleep_for(kEvictionPause);
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      name_, " has no room for ", Mebibytes(needed), " MiB more: of its ",
      Mebibytes(capacity), " MiB, weights take ", Mebibytes(weight_bytes_),
      " and runs ", Mebibytes(working_bytes_), " (", memory.status().message(),
      ")"));
}

absl::StatusOr<Reservation> Gpu::ReserveOnHost(MemoryKind kind,
                                               size_t bytes) const {
  if (info().is_gpu) return Reservation();
  return ReserveMemory(kind, bytes);
}

absl::StatusOr<Resident> Gpu::Upload(std::span<const Tensor> tensors) {
  const size_t block_bytes =
      std::min<size_t>(kWeightBlockBytes, info().memory_bytes / 4);
  size_t left = 0;
  for (const Tensor& tensor : tensors) left += Aligned(tensor.byte_size());
  Resident resident;
  for (size_t first = 0; first < tensors.size();) {
    size_t bytes = 0;
    size_t end = first;
    do {
      resident.addresses.push_back({nullptr, bytes});
      bytes += Aligned(tensors[end++].byte_size());
    } while (end < tensors.size() &&
             bytes + tensors[end].byte_size() <= block_bytes);
    ASSIGN_OR_RETURN(resident.on_host.emplace_back(),
                     ReserveOnHost(MemoryKind::kWeights, bytes));
    ASSIGN_OR_RETURN(
        resident.memory.emplace_back(),
        Allocate(std::max(bytes, Aligned(1)), left, weight_bytes_));
    left -= bytes;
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
    lane.DropMemory();
    ++lane.generation;
    ASSIGN_OR_RETURN(Reservation on_host,
                     ReserveOnHost(MemoryKind::kArenas, bytes));
    ASSIGN_OR_RETURN(lane.memory, Allocate(bytes, bytes, working_bytes_));
    lane.on_host = std::move(on_host);
    lane.bytes = bytes;
  }
  if (staging_bytes > lane.for_staging.bytes() || shrinks) {
    lane.DropStaging();
    ASSIGN_OR_RETURN(Reservation for_staging,
                     ReserveMemory(MemoryKind::kArenas, staging_bytes));
    ASSIGN_OR_RETURN(lane.staging, device_->AllocateStaging(staging_bytes));
    lane.for_staging = std::move(for_staging);
  }
  return absl::OkStatus();
}

absl::StatusOr<LaneLease> Gpu::TakeLane(size_t bytes, size_t staging_bytes) {
  ASSIGN_OR_RETURN(LaneLease lane, lanes_.Take());
  RETURN_IF_ERROR(Reserve(*lane, std::max(bytes, Aligned(1)),
                          std::max(staging_bytes, Aligned(1))));
  return lane;
}

}  // namespace inferry::gpu
