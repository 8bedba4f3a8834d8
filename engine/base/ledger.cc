#include "engine/base/ledger.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "engine/base/checkpoint.h"
#include "engine/base/free_pages.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

using enum MemoryKind;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr size_t kMiB = size_t{1} << 20;
constexpr absl::string_view kRetryPayload = "inferry.MemoryRetry";
// Touching this much takes far longer than measuring does.
constexpr size_t kMeasureEveryBytes = 4 * kMiB;
constexpr milliseconds kPollTime(2);
constexpr milliseconds kShortestHint(100);
// A trim walks the whole heap, and holds its locks.
constexpr milliseconds kTrimPauseWhenShort(100);
constexpr std::chrono::seconds kTrimPause(4);
constexpr std::chrono::seconds kTrimPauseAtPeak(60);
// How long unreserved memory may outlast the requests that it came with.
constexpr std::chrono::seconds kTrafficTime(1);

size_t Less(size_t bytes, size_t less) { return bytes - std::min(bytes, less); }

size_t RoomFor(const Ledger::Claim& claim) {
  return claim.bytes + std::min(claim.bytes_to_follow, SIZE_MAX - claim.bytes);
}

absl::Status NotNow(size_t bytes, Clock::duration waited) {
  const int64_t hint = std::clamp(std::chrono::ceil<milliseconds>(waited / 4),
                                  kShortestHint, milliseconds(60'000))
                           .count();
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(
      "other work fills the process's memory, and leaves no room for ",
      bytes / kMiB + 1, " MiB more; try again in ", hint, " ms"));
  // Clang cannot link to Cord's constructor from a string that GCC compiled.
  status.SetPayload(kRetryPayload, absl::Cord(absl::AlphaNum(hint).Piece()));
  return status;
}

}  // namespace

const char* NameOf(MemoryKind kind) {
  constexpr std::array<const char*, kMemoryKinds> kNames = {
      "weights", "loading", "plans",    "arenas", "idle_arenas",
      "scratch", "tensors", "requests", "other"};
  return kNames[static_cast<int>(kind)];
}

std::optional<milliseconds> MemoryRetryTime(const absl::Status& status) {
  const auto payload = status.GetPayload(kRetryPayload);
  int64_t hint = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &hint))
    return std::nullopt;
  return milliseconds(hint);
}

// It allocates nothing, and works with no descriptor left.
size_t ResidentBytes() {
  static const int kStatm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 128> text = {};
  if (pread(kStatm, text.data(), text.size() - 1, 0) <= 0) return 0;
  std::array<size_t, 3> pages = {};  // Mapped, resident, and of files.
  char* next = text.data();
  for (size_t& count : pages) count = std::strtoull(next, &next, 10);
  return Less(pages[1], pages[2]) * sysconf(_SC_PAGESIZE);
}

Ledger& Ledger::Get() {
  // Never destroyed, since threads give their scratch back as they end.
  static Ledger* const kLedger = new Ledger;
  return *kLedger;
}

void Ledger::Open(Options options) {
  options_ = std::move(options);
  const size_t margin = std::max(16 * kMiB, options_.limit / 32);
  capacity_ = options_.limit == 0
                  ? SIZE_MAX
                  : Less(options_.limit, margin + options_.set_aside);
  Release(kOther, used(kOther));
  if (is_open()) Measure();
  at_rest_ = used(kOther);
  resting_since_.reset();
  traffic_peak_ = TrafficPeak(kIdleTime);
  busy_at_ = Clock::time_point();
}

// Loads and large runs leave a share to requests and small runs.
size_t Ledger::CeilingFor(const Claim& claim) const {
  if (claim.kind == kRequests ||
      (!claim.is_for_load && IsSmall(RoomFor(claim)))) {
    return capacity_;
  }
  return capacity_ - capacity_ / 16 +
         (claim.may_use_set_aside ? options_.set_aside : 0);
}

// What of kOther may be the transports' buffers. They are large only where
// requests are.
size_t Ledger::OtherOfTraffic() const {
  const bool is_busy = !IsSmall(used(kRequests)) ||
                       Clock::now() - busy_at_.load() < kTrafficTime;
  return is_busy ? Less(used(kOther), at_rest_) : 0;
}

size_t Ledger::KeptWeights(const Claim& claim) const {
  const WeightKeeper* const keeper = keeper_;
  return Less(used(kWeights),
              keeper != nullptr ? keeper->SpareBytes(claim.is_for_load) : 0);
}

bool Ledger::EvictFrom(const std::string& device, size_t bytes,
                       bool is_for_load, Clock::duration waited) {
  WeightKeeper* const keeper = keeper_;
  return keeper != nullptr && waited < max_wait() &&
         keeper->EvictFrom(device, bytes, is_for_load, waited);
}

// Whether idle models will go to make room.
bool Ledger::EvictFor(const Claim& claim, Clock::duration waited) {
  WeightKeeper* const keeper = keeper_;
  if (keeper == nullptr || keeper->SpareBytes(claim.is_for_load) == 0)
    return false;
  const size_t lack = Lack(claim, Less(used_, used(kPlans)));
  return lack == 0 || keeper->Evict(lack, claim.is_for_load, waited);
}

// What waiting would not free.
size_t Ledger::Lasting(const Claim& claim) const {
  if (!claim.is_for_load) return KeptWeights(claim) + at_rest_;
  // A load's small blocks are in kOther too. Its probes leave them out, since
  // what they find must not depend on what else runs.
  return KeptWeights(claim) + used(kLoading) +
         (claim.kind == kArenas ? at_rest_.load()
                                : Less(used(kOther), OtherOfTraffic()));
}

size_t Ledger::Lack(const Claim& claim, size_t used) const {
  if (claim.kind == kArenas && !IsSmall(RoomFor(claim))) used += promised_;
  const size_t ceiling = CeilingFor(claim);
  const size_t lack = Less(RoomFor(claim), Less(ceiling, used));
  return lack > 0 ? lack + std::min(Less(used, ceiling), SIZE_MAX - lack) : 0;
}

bool Ledger::TryPromise(size_t bytes) { return TryTake({kArenas, 0, bytes}); }

bool Ledger::TryTake(const Claim& claim) {
  const bool promises =
      claim.kind == kArenas && PromiseOf(claim.bytes_to_follow) > 0;
  std::unique_lock lock(promising_, std::defer_lock);
  if (promises) lock.lock();
  for (size_t used = used_; Lack(claim, used) == 0;) {
    if (!used_.compare_exchange_weak(used, used + claim.bytes)) continue;
    if (promises) promised_ += claim.bytes_to_follow;
    if (claim.kind == kLoading) latest_loading_ = claim.bytes;
    by_kind_[static_cast<int>(claim.kind)] += claim.bytes;
    return true;
  }
  return false;
}

bool Ledger::MakeRoomAndTake(const Claim& claim) {
  const auto lack = [&] { return Lack(claim, used_); };
  Measure();
  Reclaim(kIdleArenas, lack(), Clock::time_point::max());
  if (TryTake(claim)) return true;
  if (lack() <= used(kOther) + used(kScratch) + used(kPlans))
    TrimHeap(kTrimPauseWhenShort);
  // Scratch may be needed again at once, and plans are dear to make again, so
  // they stay unless that settles it.
  if (lack() <= used(kScratch) + used(kPlans))
    Reclaim(kScratch, lack(), Clock::time_point::max());
  if (lack() <= used(kPlans)) Reclaim(kPlans, lack(), Clock::time_point::max());
  return TryTake(claim);
}

absl::Status Ledger::Take(const Claim& claim) {
  if (!is_open()) {
    Add(claim.kind, claim.bytes);
    return absl::OkStatus();
  }
  MeasureIfDue(claim.bytes);
  const bool is_next =
      claim.skips_line || IsSmall(RoomFor(claim)) || !line_.has_waiters();
  if (is_next && TryTake(claim)) return absl::OkStatus();
  RETURN_IF_ERROR(CheckCouldFit(claim));
  return Wait(claim);
}

absl::Status Ledger::Wait(const Claim& claim) {
  const WaitingLine::Waiter waiter = {
      .who = {std::this_thread::get_id(), RunScope::Current()},
      .bytes = RoomFor(claim),
      .is_load = claim.is_for_load,
      .since = Clock::now(),
      .patience = options_.max_wait};
  line_.Add(waiter);
  const absl::Cleanup leave = [&] { line_.Remove(waiter); };
  while (true) {
    const Clock::time_point now = Clock::now();
    const WaitingLine::Turn turn = line_.TurnOf(waiter, now);
    const bool tries = turn != WaitingLine::Turn::kWait || claim.skips_line ||
                       IsSmall(waiter.bytes);
    if (tries && MakeRoomAndTake(claim)) return absl::OkStatus();
    // While others work, their memory comes back sooner than a model would.
    const bool is_last = turn == WaitingLine::Turn::kLastTry;
    const bool evicts = (is_last || claim.is_for_load) &&
                        now - waiter.since < waiter.patience &&
                        EvictFor(claim, now - waiter.since);
    if (is_last && !evicts) {
      // This may trim the heap, and so make room after all.
      RETURN_IF_ERROR(CheckCouldFit(claim));
      return TryTake(claim) ? absl::OkStatus() : GiveUp(claim, waiter);
    }
    RETURN_IF_ERROR(Checkpoint());
    std::this_thread::sleep_for(kPollTime);
  }
}

// Work that is in its own way would be so again, and gets no hint.
absl::Status Ledger::GiveUp(const Claim& claim,
                            const WaitingLine::Waiter& waiter) {
  // A request brings buffers of about its own size.
  const size_t of_others = claim.is_for_load || requests_ != 1
                               ? used(kRequests) + OtherOfTraffic()
                               : Less(OtherOfTraffic(), used(kRequests));
  const size_t spare = Less(used(kWeights), KeptWeights(claim));
  const size_t held = Less(used_, of_others + used(kPlans) + spare);
  const bool is_alone =
      line_.IsAlone(waiter) &&
      (claim.is_for_load || (used(kLoading) == 0 && requests_ <= 1));
  // A load goes on growing, so a little more room would not save it.
  const bool is_hopeless = waiter.bytes > Less(CeilingFor(claim), held) ||
                           (claim.is_for_load && IsSmall(of_others + spare));
  if (!is_alone || !is_hopeless)
    return NotNow(waiter.bytes, Clock::now() - waiter.since);
  return Never(claim, held);
}

absl::Status Ledger::TakeNow(MemoryKind kind, size_t bytes) {
  const Claim claim = {kind, bytes};
  if (is_open()) MeasureIfDue(bytes);
  if (kind == kRequests && !IsSmall(used(kRequests) + bytes))
    busy_at_ = Clock::now();
  if (TryTake(claim)) return absl::OkStatus();
  RETURN_IF_ERROR(CheckCouldFit(claim));
  if (MakeRoomAndTake(claim)) return absl::OkStatus();
  if (IsAtRest() && EvictFor(claim, {})) return NotNow(bytes, {});
  // The only request may be blocked by the buffers that it arrived in.
  if (kind == kRequests && IsAtRest()) {
    RETURN_IF_ERROR(
        CheckCouldFit({kind, bytes, std::min(bytes, OtherOfTraffic())}));
  }
  return NotNow(bytes, {});
}

void Ledger::Add(MemoryKind kind, size_t bytes) {
  used_ += bytes;
  by_kind_[static_cast<int>(kind)] += bytes;
}

void Ledger::Release(MemoryKind kind, size_t bytes) {
  by_kind_[static_cast<int>(kind)] -= bytes;
  used_ -= bytes;
  has_freed_.store(true, std::memory_order_relaxed);
}

void Ledger::Move(MemoryKind from, MemoryKind to, size_t bytes) {
  by_kind_[static_cast<int>(to)] += bytes;
  by_kind_[static_cast<int>(from)] -= bytes;
}

absl::Status Ledger::CheckCouldFit(const Claim& claim) {
  const size_t ceiling = CeilingFor(claim);
  const auto fits = [&] {
    const size_t lasting = Lasting(claim);
    return lasting <= ceiling && RoomFor(claim) <= ceiling - lasting;
  };
  if (!is_open() || fits()) return absl::OkStatus();
  TrimHeap(claim.is_for_load ? milliseconds(0) : kTrimPauseWhenShort);
  if (fits()) return absl::OkStatus();
  return Never(claim, Lasting(claim));
}

// What of `held` an idle server would not hold is the work's own.
absl::Status Ledger::Never(const Claim& claim, size_t held) const {
  const size_t lasting = KeptWeights(claim) + at_rest_;
  const size_t own = Less(held, lasting);
  return absl::ResourceExhaustedError(absl::StrCat(
      claim.is_for_load ? "loading it needs at least " : "it needs ",
      RoomFor(claim) / kMiB + own / kMiB + 1,
      " MiB of memory, but the process's limit of ", options_.limit / kMiB,
      " MiB leaves ", Less(CeilingFor(claim), lasting) / kMiB,
      " MiB beside the loaded models"));
}

absl::Status Ledger::CheckUnreserved(const Claim& claim) {
  Measure();
  if (claim.is_for_load) {
    RETURN_IF_ERROR(CheckCouldFit(claim));
    // What looks like traffic may be its own, which must not grow unchecked.
    const auto fits = [&] {
      return used(kWeights) + used(kLoading) + used(kOther) <=
             CeilingFor(claim);
    };
    if (!fits()) TrimHeap(kTrimPauseWhenShort);
    // It can outrun Tend, and gRPC may take what is set aside at any moment.
    const size_t most =
        capacity_ + (claim.may_use_set_aside ? options_.set_aside : 0);
    if (fits() && used_ <= most) return absl::OkStatus();
    RETURN_IF_ERROR(CheckCouldFit(claim));  // By the latest measurement.
    return NotNow(claim.bytes, {});
  }
  // Tend soon empties the caches.
  const size_t held = Less(used_, used(kIdleArenas) + used(kPlans));
  return held <= capacity_ + options_.set_aside ? absl::OkStatus()
                                                : NotNow(claim.bytes, {});
}

void Ledger::ReclaimIdle() {
  for (const MemoryKind kind : {kIdleArenas, kScratch}) {
    if (!IsSmall(used(kind)))
      Reclaim(kind, used(kind), Clock::time_point::max());
  }
}

bool Ledger::IsWanted(size_t bytes) const {
  return !IsSmall(bytes) && line_.has_waiters();
}

void Ledger::AddCache(MemoryKind kind, Reclaimable& cache) {
  const std::scoped_lock lock(caches_mutex_);
  caches_.emplace_back(kind, &cache);
}

void Ledger::RemoveCache(Reclaimable& cache) {
  const std::scoped_lock lock(caches_mutex_);
  std::erase_if(caches_,
                [&](const auto& entry) { return entry.second == &cache; });
}

void Ledger::Reclaim(MemoryKind kind, size_t bytes, Clock::time_point time) {
  const size_t goal = Less(used(kind), bytes);
  const std::scoped_lock lock(caches_mutex_);
  for (const auto& [its_kind, cache] : caches_) {
    if (const size_t left = Less(used(kind), goal);
        its_kind == kind && left > 0)
      cache->Reclaim(left, time);
  }
}

bool Ledger::IsAtRest() const {
  return used(kRequests) == 0 && !line_.has_holders();
}

// A reservation is resident only once it is written, so a measurement gives a
// range for the rest. The estimate moves no further than it must to lie in it.
void Ledger::Measure() {
  const std::scoped_lock lock(measuring_);
  const auto reserved = [&] { return Less(used_, used(kOther)); };
  const size_t reserved_before = reserved();
  const size_t resident = options_.resident_bytes() + mapped_;
  const size_t least = Less(resident, std::max(reserved_before, reserved()));
  const size_t written = used(kWeights) + used(kPlans) + used(kIdleArenas) +
                         Less(used(kLoading), latest_loading_);
  const size_t before = used(kOther);
  const size_t other =
      IsAtRest() ? least
                 : std::max(least, std::min(before, Less(resident, written)));
  Add(kOther, other - before);  // It wraps round where this shrinks.
  at_rest_ = std::min(other, at_rest_.load());
}

// A moment's rest shows nothing: messages may be arriving, unseen as yet.
void Ledger::RaiseAtRest(Clock::time_point now) {
  const std::scoped_lock lock(measuring_);
  if (!IsAtRest()) return resting_since_.reset();
  least_while_resting_ = std::min(least_while_resting_, used(kOther));
  if (resting_since_) {
    if (now - *resting_since_ < kIdleTime) return;
    at_rest_ = least_while_resting_;
  }
  resting_since_ = now;
  least_while_resting_ = used(kOther);
}

// A block that was released may stay resident, in the heap.
void Ledger::MeasureIfDue(size_t bytes) {
  const size_t claimed = unmeasured_ += std::min(bytes, kMeasureEveryBytes);
  if (claimed < kMeasureEveryBytes) return;
  unmeasured_ = 0;
  Measure();
}

void Ledger::TrimHeap(Clock::duration unless_within) {
  if (Clock::now() - trimmed_at_.load() >= unless_within) {
    trimmed_at_ = Clock::now();
    ReleaseFreePages();
  }
  Measure();
}

void Ledger::Tend(Clock::time_point now) {
  Reclaim(kIdleArenas, SIZE_MAX, now - kIdleTime);
  Reclaim(kScratch, SIZE_MAX, now - kIdleTime);
  if (!is_open()) return;
  const Clock::duration pause = traffic_peak_.HasPassed(used(kRequests), now)
                                    ? kTrimPause
                                    : kTrimPauseAtPeak;
  if (now - trimmed_at_.load() >= pause && has_freed_.exchange(false))
    TrimHeap({});
  Measure();
  RaiseAtRest(now);
  if (used_ <= capacity_) return;
  for (const MemoryKind kind : {kIdleArenas, kScratch})
    Reclaim(kind, Less(used_, capacity_), Clock::time_point::max());
  TrimHeap(kTrimPauseWhenShort);
  if (Less(used_, capacity_) <= used(kPlans))
    Reclaim(kPlans, Less(used_, capacity_), Clock::time_point::max());
}

}  // namespace inferry
