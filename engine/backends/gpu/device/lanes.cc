#include "engine/backends/gpu/device/lanes.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry::gpu {
namespace {

constexpr std::chrono::milliseconds kCheckpointPause(5);

void CountAs(MemoryKind kind, Lane& lane) {
  lane.on_host.MoveTo(kind);
  lane.for_staging.MoveTo(kind);
}

void DropHostMemory(Lane& lane) {
  if (lane.on_host.bytes() > 0) lane.DropMemory();
  lane.DropStaging();
}

}  // namespace

void Lane::DropMemory() {
  memory = nullptr;
  bytes = 0;
  on_host = {};
}

void Lane::DropStaging() {
  staging = nullptr;
  for_staging = {};
}

Lanes::Lanes(std::array<std::unique_ptr<Stream>, kLanes> streams) {
  for (int i = 0; i < kLanes; ++i) {
    lanes_[i].index = i;
    lanes_[i].stream = std::move(streams[i]);
    free_.push_back(&lanes_[i]);
  }
  Ledger::Get().AddCache(MemoryKind::kIdleArenas, *this);
}

Lanes::~Lanes() { Ledger::Get().RemoveCache(*this); }

absl::StatusOr<LaneLease> Lanes::Take() {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, kCheckpointPause, [this] {
    return !free_.empty() && emptying_ == 0;
  })) {
    lock.unlock();
    RETURN_IF_ERROR(Checkpoint());
    lock.lock();
  }
  if (free_.size() == kLanes) busy_since_ = std::chrono::steady_clock::now();
  // The last one used is the likeliest to have its memory and recordings.
  Lane* const lane = free_.back();
  free_.pop_back();
  lock.unlock();
  CountAs(MemoryKind::kArenas, *lane);
  return LaneLease(lane, [this](Lane* used) { Return(*used); });
}

void Lanes::Return(Lane& lane) {
  // A run that failed may have left work behind, and has its own error.
  lane.stream->Finish().IgnoreError();
  if (std::exchange(lane.is_too_large, false)) lane.DropMemory();
  if (Ledger::Get().IsWanted(lane.on_host.bytes() + lane.for_staging.bytes()))
    DropHostMemory(lane);
  CountAs(MemoryKind::kIdleArenas, lane);
  const std::scoped_lock lock(mutex_);
  lane.idle_since = std::chrono::steady_clock::now();
  free_.push_back(&lane);
  if (free_.size() == kLanes) busy_time_ += lane.idle_since - busy_since_;
  changed_.notify_all();
}

absl::Status Lanes::EmptyUntil(absl::FunctionRef<bool()> is_enough) {
  std::unique_lock lock(mutex_);
  ++emptying_;
  const absl::Cleanup end = [&] {
    if (!lock.owns_lock()) lock.lock();
    --emptying_;
    changed_.notify_all();
  };
  for (;;) {
    for (Lane* const lane : free_) lane->DropMemory();
    lock.unlock();
    if (is_enough()) return absl::OkStatus();
    RETURN_IF_ERROR(Checkpoint());
    lock.lock();
    changed_.wait_for(lock, kCheckpointPause);
  }
}

void Lanes::Reclaim(size_t bytes, WaitingLine::Time time) {
  // Freeing pinned memory may wait for the device, so that follows the lock.
  std::array<std::shared_ptr<std::byte>, kLanes> staging;
  const std::scoped_lock lock(mutex_);
  size_t freed = 0;
  for (Lane* const lane : free_) {
    if (freed >= bytes || lane->idle_since > time) break;
    freed += lane->on_host.bytes() + lane->for_staging.bytes();
    staging[lane->index] = lane->staging;
    DropHostMemory(*lane);
  }
}

std::chrono::steady_clock::duration Lanes::busy_time() const {
  const std::scoped_lock lock(mutex_);
  if (free_.size() == kLanes) return busy_time_;
  return busy_time_ + (std::chrono::steady_clock::now() - busy_since_);
}

}  // namespace inferry::gpu
