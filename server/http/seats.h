// How many connections a port keeps.

#ifndef SERVER_HTTP_SEATS_H_
#define SERVER_HTTP_SEATS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

namespace inferry {

// A connection takes a seat with its first real request, and stands until then,
// as a probe's always does. When the room is full, the one that has stood
// longest is turned out, so that a fresh probe always gets in. Thread-safe.
class Seats {
 public:
  using Guest = uint64_t;

  Seats(size_t seats, size_t standing_room)
      : seats_(seats), standing_room_(standing_room) {}

  // May call another guest's `turn_out`, who must still Leave.
  Guest Enter(std::function<void()> turn_out) {
    std::unique_lock lock(mutex_);
    const Guest guest = next_++;
    standing_.emplace(guest, std::move(turn_out));
    if (seated_ + standing_.size() <= seats_ + standing_room_) return guest;
    const auto oldest = standing_.extract(standing_.begin());
    lock.unlock();
    oldest.mapped()();
    return guest;
  }

  // Whether it got one. Not for a guest that has one.
  bool Sit(Guest guest) {
    const std::lock_guard lock(mutex_);
    if (seated_ == seats_ || standing_.erase(guest) == 0) return false;
    ++seated_;
    return true;
  }

  void Leave(Guest guest, bool is_seated) {
    const std::lock_guard lock(mutex_);
    standing_.erase(guest);
    if (is_seated) --seated_;
  }

 private:
  const size_t seats_;
  const size_t standing_room_;
  std::mutex mutex_;
  Guest next_ = 0;
  size_t seated_ = 0;
  std::map<Guest, std::function<void()>> standing_;
};

}  // namespace inferry

#endif  // SERVER_HTTP_SEATS_H_
