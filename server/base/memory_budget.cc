#include "server/base/memory_budget.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "engine/base/checkpoint.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "server/base/overload.h"

namespace inferry {
namespace {

constexpr MemoryKind kKind = MemoryKind::kRequests;
// Such as a probe, which must be answered however full the ledger is.
constexpr size_t kTinyRequestBytes = 1024;
constexpr std::chrono::milliseconds kCheckpointPause(10);

bool Fits(size_t used, size_t more, size_t ceiling) {
  return used <= ceiling && more <= ceiling - used;
}

absl::Status NoRoomFor(size_t bytes, size_t ceiling) {
  if (bytes <= ceiling) {
    return Overloaded(Overload::kMemory,
                      "other requests fill the server's memory budget");
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "the request needs ", bytes, " bytes of memory, but the server's ",
      "--memory-budget allows it ", ceiling));
}

}  // namespace

absl::Status MemoryBudget::CheckRoom(size_t bytes) const {
  if (!Fits(used_, bytes, intake())) return NoRoomFor(bytes, intake());
  RETURN_IF_ERROR(Annotate(Ledger::Get().TakeNow(kKind, bytes), "the request"));
  Ledger::Get().Release(kKind, bytes);
  return absl::OkStatus();
}

absl::Status MemoryBudget::Lend(size_t bytes,
                                absl::FunctionRef<absl::Status()> work) {
  std::unique_lock lock(mutex_);
  while (!TryTake(bytes, size_)) {
    if (loans_ == 0 || bytes > size_) return NoRoomFor(bytes, size_);
    repaid_.wait_for(lock, kCheckpointPause);
    lock.unlock();
    RETURN_IF_ERROR(Checkpoint());
    lock.lock();
  }
  ++loans_;
  lock.unlock();
  absl::Status status =
      CatchExceptions([&] { return MemoryScope::Prepaid(kKind, bytes, work); });
  lock.lock();
  used_ -= bytes;
  --loans_;
  repaid_.notify_all();
  return status;
}

bool MemoryBudget::TryTake(size_t bytes, size_t ceiling) {
  for (size_t used = used_; Fits(used, bytes, ceiling);) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

absl::Status MemoryCharge::Admit(size_t bytes) {
  return Resize(bytes, budget_.intake());
}

absl::Status MemoryCharge::Grow(size_t more) {
  return Resize(bytes_ + std::min(more, SIZE_MAX - bytes_), budget_.size());
}

void MemoryCharge::Set(size_t bytes) {
  if (bytes == bytes_) return;
  budget_.used_ += bytes - bytes_;  // It wraps round where this shrinks.
  if (bytes > bytes_) {
    Ledger::Get().Add(kKind, bytes - bytes_);
  } else {
    Ledger::Get().Release(kKind, bytes_ - bytes);
  }
  Record(bytes);
}

void MemoryCharge::Record(size_t bytes) {
  if (bytes_ == 0 || bytes == 0)
    Ledger::Get().CountRequests(bytes > 0 ? 1 : -1);
  bytes_ = bytes;
}

absl::Status MemoryCharge::Resize(size_t bytes, size_t ceiling) {
  if (bytes <= bytes_) {
    Set(bytes);
    return absl::OkStatus();
  }
  const size_t more = bytes - bytes_;
  if (!budget_.TryTake(more, ceiling)) return NoRoomFor(bytes, ceiling);
  if (bytes <= kTinyRequestBytes) {
    Ledger::Get().Add(kKind, more);
  } else if (const absl::Status taken = Ledger::Get().TakeNow(kKind, more);
             !taken.ok()) {
    budget_.used_ -= more;
    return Annotate(taken, "the request");
  }
  Record(bytes);
  return absl::OkStatus();
}

}  // namespace inferry
