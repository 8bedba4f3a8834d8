#include "server/repository/eviction_policy.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace inferry {

const EvictionCandidate* ChooseEviction(
    std::span<const EvictionCandidate> candidates, Clock::time_point now,
    Clock::duration waited, bool may_drain) {
  // Patience then ends well within the usual --max-queue-ms.
  constexpr Clock::duration kLongestGrace = std::chrono::seconds(1);
  constexpr int kPatience = 4;
  const auto rank = [](const EvictionCandidate& one) {
    return std::pair(one.is_held, one.used_at);
  };
  const EvictionCandidate* best = nullptr;
  for (const EvictionCandidate& one : candidates) {
    const Clock::duration grace = std::min(one.load_time, kLongestGrace);
    const bool is_overdue = waited >= kPatience * grace;
    const bool may_go = one.is_held ? is_overdue && may_drain && one.can_drain
                                    : is_overdue || now - one.used_at >= grace;
    if (may_go && (best == nullptr || rank(one) < rank(*best))) best = &one;
  }
  return best;
}

}  // namespace inferry
