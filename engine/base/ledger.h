// The one account of the process's memory. What is large is reserved here
// before it is allocated, and the rest is measured.

#ifndef ENGINE_BASE_LEDGER_H_
#define ENGINE_BASE_LEDGER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "engine/base/traffic_peak.h"
#include "engine/base/waiting_line.h"

namespace inferry {

enum class MemoryKind : uint8_t {
  kWeights,
  kLoading,  // What a load still holds at its end becomes weights.
  kPlans,
  kArenas,
  kIdleArenas,
  kScratch,  // Of kernels, kept by each thread.
  kTensors,  // And other large blocks of runs, outside their arenas.
  kRequests,
  kOther,  // Resident, and reserved by nobody.
};
inline constexpr int kMemoryKinds = static_cast<int>(MemoryKind::kOther) + 1;

// For a metric's label.
const char* NameOf(MemoryKind kind);

// Set if `status` is the ledger's refusal of work that may fit later.
std::optional<std::chrono::milliseconds> MemoryRetryTime(
    const absl::Status& status);

// The private, resident memory of this process.
size_t ResidentBytes();

// A cache that the ledger may empty. Called from any thread.
class Reclaimable {
 public:
  // Frees `bytes` if it can, the oldest first. Of arenas and scratch, only
  // what has been idle since `time`.
  virtual void Reclaim(size_t bytes, WaitingLine::Time time) = 0;

 protected:
  ~Reclaimable() = default;
};

// Holds models that it can let go of. Called from any thread, also inside an
// allocation.
class WeightKeeper {
 public:
  // About what it could free. A load may also wait for models that are in use.
  virtual size_t SpareBytes(bool is_for_load) const = 0;
  // Begins to free so much, for work that has waited so long, or gives false if
  // waiting will not help. It never waits, and is called again while that work
  // does.
  virtual bool Evict(size_t bytes, bool is_for_load,
                     WaitingLine::Duration waited) = 0;
  // The same for the memory of the device with this context's name.
  virtual bool EvictFrom(const std::string& device, size_t bytes,
                         bool is_for_load, WaitingLine::Duration waited) = 0;

 protected:
  ~WeightKeeper() = default;
};

// Until it is opened with a limit, it refuses nothing. A refusal is
// ResourceExhausted, with a MemoryRetryTime unless the work could never fit
// beside the weights. Thread-safe, but for Open.
class Ledger {
 public:
  struct Options {
    size_t limit = 0;      // 0 is none.
    size_t set_aside = 0;  // For a library that takes memory without asking.
    WaitingLine::Duration max_wait = std::chrono::seconds(10);
    std::function<size_t()> resident_bytes = ResidentBytes;
  };

  // A wish for memory.
  struct Claim {
    MemoryKind kind = MemoryKind::kTensors;
    size_t bytes = 0;
    // These must be free too. They are not taken, but an arena's are promised.
    size_t bytes_to_follow = 0;
    bool skips_line = false;  // Others wait for what it holds already.
    bool is_for_load = false;
    bool may_use_set_aside = false;
  };

  // How long idle arenas and scratch are kept.
  static constexpr std::chrono::seconds kIdleTime{5};

  static Ledger& Get();

  // While no other thread uses the ledger.
  void Open(Options options);
  bool is_open() const { return capacity_ != SIZE_MAX; }

  // The limit, less what is set aside and a margin for what is not yet
  // measured.
  size_t capacity() const { return capacity_; }
  WaitingLine::Duration max_wait() const { return options_.max_wait; }
  size_t used() const { return used_; }
  size_t used(MemoryKind kind) const {
    return by_kind_[static_cast<int>(kind)];
  }

  // Empties caches if it must, and then waits while others hold the memory.
  // Checkpoint() may end the wait.
  absl::Status Take(const Claim& claim);
  // Empties caches if it must, but never waits.
  absl::Status TakeNow(MemoryKind kind, size_t bytes);
  // For memory that exists already.
  void Add(MemoryKind kind, size_t bytes);
  void Release(MemoryKind kind, size_t bytes);
  void Move(MemoryKind from, MemoryKind to, size_t bytes);
  // For reserved bytes that are a file's pages, which ResidentBytes leaves out.
  void AddMapped(size_t bytes) { mapped_ += bytes; }
  void RemoveMapped(size_t bytes) { mapped_ -= bytes; }

  // Large arenas leave room for what is promised to runs, which would otherwise
  // each take an arena and then wait for the other. False if there is no room.
  bool TryPromise(size_t bytes);
  // What TryPromise and Take make of `bytes`: a small promise is not kept.
  size_t PromiseOf(size_t bytes) const { return IsSmall(bytes) ? 0 : bytes; }
  void AddPromise(size_t bytes) { promised_ += bytes; }
  void EndPromise(size_t bytes) { promised_ -= bytes; }

  // Adds to the number of requests that hold kRequests. If only one does, the
  // only run is taken to be its own.
  void CountRequests(int change) { requests_ += change; }

  // Whether `claim` would fit if nothing else were under way. Takes nothing.
  absl::Status CheckCouldFit(const Claim& claim);
  // Measures, and refuses if what was not reserved has outgrown the room. It
  // takes no lock of a cache, and so may be called inside an allocation.
  absl::Status CheckUnreserved(const Claim& claim);

  // Before a load, whose small blocks cannot make room for themselves: frees
  // the idle arenas and scratch, unless they are small beside the capacity.
  void ReclaimIdle();

  // Whether a cache should give up a block of `bytes`, for those who wait.
  bool IsWanted(size_t bytes) const;
  WaitingLine& line() { return line_; }

  // `kind` is kIdleArenas, kScratch or kPlans. Remove waits for a Reclaim in
  // progress.
  void AddCache(MemoryKind kind, Reclaimable& cache);
  void RemoveCache(Reclaimable& cache);

  // Work that lacks room then waits for idle models to go. Null ends that, once
  // no other thread uses the ledger.
  void SetKeeper(WeightKeeper* keeper) { keeper_ = keeper; }
  // As WeightKeeper::EvictFrom, but false once the work has waited its longest.
  bool EvictFrom(const std::string& device, size_t bytes, bool is_for_load,
                 WaitingLine::Duration waited);

  // Call it a few times a second. It measures, and gives idle arenas, idle
  // scratch and the freed heap back to the system. From one thread at a time.
  void Tend(WaitingLine::Time now);

 private:
  Ledger() = default;

  bool IsSmall(size_t bytes) const {
    return !is_open() || bytes <= capacity_ / 64;
  }
  size_t CeilingFor(const Claim& claim) const;
  size_t Lack(const Claim& claim, size_t used) const;
  size_t OtherOfTraffic() const;
  size_t KeptWeights(const Claim& claim) const;
  bool EvictFor(const Claim& claim, WaitingLine::Duration waited);
  size_t Lasting(const Claim& claim) const;
  absl::Status GiveUp(const Claim& claim, const WaitingLine::Waiter& waiter);
  absl::Status Never(const Claim& claim, size_t held) const;
  bool TryTake(const Claim& claim);
  bool MakeRoomAndTake(const Claim& claim);
  absl::Status Wait(const Claim& claim);
  void Reclaim(MemoryKind kind, size_t bytes, WaitingLine::Time time);
  bool IsAtRest() const;
  void Measure();
  void RaiseAtRest(WaitingLine::Time now);
  void MeasureIfDue(size_t bytes);
  void TrimHeap(WaitingLine::Duration unless_within);

  Options options_;
  size_t capacity_ = SIZE_MAX;
  std::atomic<size_t> used_ = 0;
  std::array<std::atomic<size_t>, kMemoryKinds> by_kind_ = {};
  std::atomic<WeightKeeper*> keeper_ = nullptr;
  std::atomic<size_t> mapped_ = 0;
  std::atomic<size_t> promised_ = 0;
  std::mutex promising_;
  // What an idle process holds, besides weights and caches.
  std::atomic<size_t> at_rest_ = 0;
  // Since when Tend has found it idle, and the least kOther since then.
  std::optional<WaitingLine::Time> resting_since_;
  size_t least_while_resting_ = 0;
  std::atomic<int> requests_ = 0;
  std::atomic<WaitingLine::Time> busy_at_;  // With much of kRequests.
  // Of kLoading, the block that may not have been written yet.
  std::atomic<size_t> latest_loading_ = 0;
  std::atomic<size_t> unmeasured_ = 0;   // Claimed since the last measurement.
  std::atomic<bool> has_freed_ = false;  // Since Tend trimmed the heap.
  std::atomic<WaitingLine::Time> trimmed_at_;
  TrafficPeak traffic_peak_{kIdleTime};
  std::mutex measuring_;
  WaitingLine line_;
  std::mutex caches_mutex_;
  std::vector<std::pair<MemoryKind, Reclaimable*>> caches_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_LEDGER_H_
