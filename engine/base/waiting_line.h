// Who holds memory that it will soon give back, who waits for memory, and so
// whose turn it is.

#ifndef ENGINE_BASE_WAITING_LINE_H_
#define ENGINE_BASE_WAITING_LINE_H_

#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace inferry {

// First come, first served. Thread-safe. Holders and waiters are known by their
// addresses, and must leave before they are destroyed.
class WaitingLine {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  // It cannot go on while its thread waits, or another one of its run does.
  struct Holder {
    std::thread::id thread;
    const void* run = nullptr;
  };

  struct Waiter {
    Holder who;
    size_t bytes = 0;
    bool is_load = false;
    Time since;
    Duration patience = {};
  };

  enum class Turn : unsigned char {
    kWait,
    kTry,  // To take the memory, and to wait on if it is not there.
    kLastTry,
  };

  // With no holder going on, outputs and replies may still be freed. After this
  // long the order is waived, and after twice as long waiters give up.
  static constexpr std::chrono::milliseconds kStallTime{100};

  void Add(const Holder& holder);
  void Remove(const Holder& holder);
  void Add(const Waiter& waiter);
  void Remove(const Waiter& waiter);

  bool has_holders() const;
  bool has_waiters() const;
  // Whether all who hold or wait are of its thread or its run.
  bool IsAlone(const Waiter& waiter) const;

  // For a waiter that has been added, and that asks again and again.
  Turn TurnOf(const Waiter& waiter, Time now);

 private:
  bool IsBlocked(const Holder& holder) const;

  mutable std::mutex mutex_;
  std::vector<const Holder*> holders_;
  std::vector<const Waiter*> waiters_;  // The oldest comes first.
  // Small runs come and go during a stall, so they only interrupt it.
  Duration stall_ = {};
  std::optional<Time> last_seen_stalled_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_WAITING_LINE_H_
