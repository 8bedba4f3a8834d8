// Which model makes room for another. Thread-safe.

#ifndef SERVER_REPOSITORY_EVICTION_POLICY_H_
#define SERVER_REPOSITORY_EVICTION_POLICY_H_

#include <span>
#include <string>

#include "server/base/clock.h"

namespace inferry {

// A loaded model that nobody has pinned, and that no other loaded one calls.
struct EvictionCandidate {
  std::string name;
  Clock::time_point used_at;
  Clock::duration load_time = {};
  bool is_held = false;
  bool can_drain = true;  // Not if it has sequences, whose steps must go on.
};

// The least recently used one that may go, or null. If that is held, it is to
// take no new requests first.
//
// So that models do not push each other out in turn, one stays until it has
// been idle for as long as it took to load. So that none starves, that gives
// way once the work has `waited` four times as long.
const EvictionCandidate* ChooseEviction(
    std::span<const EvictionCandidate> candidates, Clock::time_point now,
    Clock::duration waited, bool may_drain);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_EVICTION_POLICY_H_
