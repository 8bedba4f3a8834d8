#include "engine/base/memory_scope.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

using enum MemoryKind;

constexpr size_t kMeasureEveryBytes = size_t{1} << 20;

thread_local MemoryScope* innermost = nullptr;
thread_local Promise* own_promise = nullptr;

}  // namespace

OutsideScopes::OutsideScopes() : left_(std::exchange(innermost, nullptr)) {}

OutsideScopes::~OutsideScopes() { innermost = left_; }

void LoadAccount::Add(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  bytes_ += bytes;
}

void LoadAccount::Release(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  bytes_ -= bytes;
  Ledger::Get().Release(is_closed_ ? kWeights : kLoading, bytes);
}

void LoadAccount::Close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  Ledger::Get().Move(kLoading, kWeights, bytes_);
}

Reservation::Reservation(MemoryKind kind, size_t bytes,
                         std::shared_ptr<LoadAccount> account)
    : kind_(kind), bytes_(bytes), account_(std::move(account)) {
  if (account_ != nullptr) account_->Add(bytes);
}

Reservation::~Reservation() {
  if (account_ != nullptr) {
    account_->Release(bytes_);
  } else if (bytes_ > 0) {
    Ledger::Get().Release(kind_, bytes_);
  }
}

void Reservation::MoveTo(MemoryKind kind) {
  Ledger::Get().Move(std::exchange(kind_, kind), kind, bytes_);
}

void Reservation::Swap(Reservation& other) noexcept {
  std::swap(kind_, other.kind_);
  std::swap(bytes_, other.bytes_);
  account_.swap(other.account_);
}

Promise::Promise() : outer_(std::exchange(own_promise, this)) {}

Promise::~Promise() {
  Draw(left_);
  own_promise = outer_;
}

bool Promise::TryRenew(size_t bytes) {
  Draw(left_);
  Ledger& ledger = Ledger::Get();
  if (ledger.PromiseOf(bytes) == 0) return true;
  if (bytes <= most_) {
    ledger.AddPromise(bytes);
  } else if (!ledger.TryPromise(bytes)) {
    return false;
  }
  Hold(bytes);
  return true;
}

void Promise::Hold(size_t bytes) {
  left_ = Ledger::Get().PromiseOf(bytes);
  most_ = std::max(most_, left_);
}

void Promise::Draw(size_t bytes) {
  bytes = std::min(bytes, left_);
  if (bytes == 0) return;
  left_ -= bytes;
  Ledger::Get().EndPromise(bytes);
}

absl::StatusOr<Reservation> ReserveMemory(MemoryKind kind, size_t bytes,
                                          size_t bytes_to_follow) {
  MemoryScope* const scope = innermost;
  Ledger::Claim claim = MemoryScope::ClaimFor(kind, bytes);
  claim.bytes_to_follow = bytes_to_follow;
  const OutsideScopes outside;
  if (absl::Status status = Ledger::Get().Take(claim); !status.ok())
    return scope != nullptr ? scope->Note(std::move(status)) : status;
  if (kind == kTensors && own_promise != nullptr) own_promise->Draw(bytes);
  return Reservation(
      claim.kind, bytes,
      scope != nullptr && claim.kind == kLoading ? scope->account_ : nullptr);
}

absl::StatusOr<Reservation> ReserveTensor(size_t bytes) {
  if (!Ledger::Get().is_open()) return Reservation();
  MemoryScope* const scope = innermost;
  if (scope != nullptr ? scope->is_prepaid_ : RunScope::Current() == nullptr)
    return Reservation();
  if (bytes >= kLargeBlockBytes) return ReserveMemory(kTensors, bytes);
  if (scope != nullptr) RETURN_IF_ERROR(scope->CountSmall(bytes));
  return Reservation();
}

std::shared_ptr<std::byte> Holding(Reservation reservation,
                                   std::shared_ptr<std::byte> block) {
  if (reservation.bytes() == 0) return block;
  std::byte* const start = block.get();
  // A pair destroys its second member first.
  return {std::make_shared<std::pair<Reservation, std::shared_ptr<std::byte>>>(
              std::move(reservation), std::move(block)),
          start};
}

bool EvictFromDevice(const std::string& device, size_t bytes,
                     WaitingLine::Duration waited) {
  const bool is_for_load = MemoryScope::ClaimFor(kWeights, bytes).is_for_load;
  const OutsideScopes outside;
  return Ledger::Get().EvictFrom(device, bytes, is_for_load, waited);
}

absl::Status CheckCouldFit(MemoryKind kind, size_t bytes) {
  const Ledger::Claim claim = MemoryScope::ClaimFor(kind, bytes);
  const OutsideScopes outside;
  return Ledger::Get().CheckCouldFit(claim);
}

MemoryScope::MemoryScope(bool is_prepaid)
    : outer_(innermost),
      is_prepaid_(is_prepaid),
      // Prepaid work goes on whatever the rest of its run waits for.
      holder_{std::this_thread::get_id(),
              is_prepaid ? nullptr : RunScope::Current()} {
  if (outer_ != nullptr) {
    is_for_load_ = outer_->is_for_load_;
    may_use_set_aside_ = outer_->may_use_set_aside_;
  }
  {
    const OutsideScopes outside;
    Ledger::Get().line().Add(holder_);
  }
  innermost = this;
}

MemoryScope::~MemoryScope() {
  innermost = outer_;
  Ledger::Get().line().Remove(holder_);
  if (outer_ != nullptr) outer_->refusal_.Update(refusal_);
}

Ledger::Claim MemoryScope::ClaimFor(MemoryKind kind, size_t bytes) {
  const MemoryScope* const scope = innermost;
  if (scope == nullptr)
    return {.kind = kind, .bytes = bytes, .skips_line = kind == kScratch};
  if (scope->account_ != nullptr && (kind == kWeights || kind == kTensors))
    kind = kLoading;
  return {.kind = kind,
          .bytes = bytes,
          .skips_line = kind == kScratch || kind == kTensors,
          .is_for_load = scope->is_for_load_,
          .may_use_set_aside = scope->may_use_set_aside_};
}

absl::Status MemoryScope::Note(absl::Status status) {
  refusal_.Update(status);
  return status;
}

absl::Status MemoryScope::CountSmall(size_t bytes) {
  unmeasured_bytes_ += bytes;
  if (unmeasured_bytes_ < kMeasureEveryBytes) return absl::OkStatus();
  unmeasured_bytes_ = 0;
  const Ledger::Claim claim = ClaimFor(kTensors, bytes);
  const OutsideScopes outside;
  return Note(Ledger::Get().CheckUnreserved(claim));
}

absl::Status MemoryScope::Run(Work work) {
  if (!Ledger::Get().is_open()) return CatchExceptions(work);
  MemoryScope scope(/*is_prepaid=*/false);
  absl::Status status = CatchExceptions(work);
  return status.ok() || scope.refusal_.ok() ? status : scope.refusal_;
}

absl::Status MemoryScope::Prepaid(MemoryKind kind, size_t bytes, Work work) {
  ASSIGN_OR_RETURN(const Reservation reservation, ReserveMemory(kind, bytes));
  MemoryScope scope(/*is_prepaid=*/true);
  return CatchExceptions(work);
}

absl::Status MemoryScope::Refusal() {
  const MemoryScope* const scope = innermost;
  return scope != nullptr ? scope->refusal_ : absl::OkStatus();
}

bool MemoryScope::CoversHeap() {
  const MemoryScope* const scope = innermost;
  return scope != nullptr && !scope->is_prepaid_;
}

absl::StatusOr<Reservation> MemoryScope::ReserveHeap(size_t bytes) {
  if (!CoversHeap()) return Reservation();
  if (bytes >= kLargeBlockBytes) return ReserveMemory(kTensors, bytes);
  MemoryScope& scope = *innermost;
  absl::Status status = scope.CountSmall(bytes);
  // A run looks for refusals between its steps, but a parser would not.
  if (!status.ok() && scope.account_ != nullptr) return status;
  return Reservation();
}

absl::Status LoadInProgress::Run(MemoryScope::Work work) {
  if (!Ledger::Get().is_open()) return CatchExceptions(work);
  Ledger::Get().ReclaimIdle();
  MemoryScope scope(/*is_prepaid=*/false);
  scope.account_ = account_;
  scope.is_for_load_ = true;
  scope.may_use_set_aside_ |= is_alone_;
  absl::Status status = CatchExceptions(work);
  return scope.refusal_.ok() ? status : scope.refusal_;
}

absl::Status LoadInProgress::CheckRoomToServe() {
  return Ledger::Get().CheckCouldFit({.kind = kLoading, .is_for_load = true});
}

}  // namespace inferry
