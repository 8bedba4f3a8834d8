// The share of the ledger that requests, decoded pictures and replies may hold.

#ifndef SERVER_BASE_MEMORY_BUDGET_H_
#define SERVER_BASE_MEMORY_BUDGET_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace inferry {

// New requests may fill three quarters of it, so that the admitted ones have
// room to finish. A refusal is Overloaded where waiting could help, and else a
// plain ResourceExhausted. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t size) : size_(size) {}

  size_t size() const { return size_; }
  size_t used() const { return used_; }

  // Whether a new request of `bytes` would be admitted now.
  absl::Status CheckRoom(size_t bytes) const;

  // Runs `work` with `bytes` set aside. While they do not fit, it waits for
  // other such work, which therefore must be brief, and for the ledger.
  // Checkpoint() may end the wait.
  absl::Status Lend(size_t bytes, absl::FunctionRef<absl::Status()> work);

 private:
  friend class MemoryCharge;

  size_t intake() const { return size_ - size_ / 4; }
  bool TryTake(size_t bytes, size_t ceiling);

  const size_t size_;
  std::atomic<size_t> used_ = 0;
  std::mutex mutex_;
  std::condition_variable repaid_;
  int loans_ = 0;
};

// What one request holds of a budget, from its first byte until its reply has
// left. After a refusal it holds what it did before. Thread-compatible.
class MemoryCharge {
 public:
  explicit MemoryCharge(MemoryBudget& budget) : budget_(budget) {}
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { Set(0); }

  MemoryBudget& budget() const { return budget_; }
  size_t bytes() const { return bytes_; }

  // Holds `bytes` in all, for a request that is arriving.
  absl::Status Admit(size_t bytes);
  // Holds `more`, for a request that has been admitted.
  absl::Status Grow(size_t more);
  // Holds `bytes` in all whether or not they fit, since they exist already.
  void Set(size_t bytes);

 private:
  absl::Status Resize(size_t bytes, size_t ceiling);
  void Record(size_t bytes);

  MemoryBudget& budget_;
  size_t bytes_ = 0;
};

}  // namespace inferry

#endif  // SERVER_BASE_MEMORY_BUDGET_H_
