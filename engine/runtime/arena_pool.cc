#include "engine/runtime/arena_pool.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "engine/base/status.h"
#include "engine/memory/pages.h"

namespace inferry {
namespace {

// A run takes no arena far larger than it needs, or small runs would keep a
// huge one from ever being idle.
size_t LargestArenaFor(size_t bytes) {
  return std::max(4 * bytes, kHugePageBytes);
}

}  // namespace

ArenaPool::ArenaPool() {
  Ledger::Get().AddCache(MemoryKind::kIdleArenas, *this);
}

ArenaPool::~ArenaPool() { Ledger::Get().RemoveCache(*this); }

size_t ArenaPool::BytesOf(uint64_t user) const {
  const std::scoped_lock lock(mutex_);
  size_t bytes = 0;
  for (const Arenas* arenas : {&leased_, &idle_}) {
    for (const Arena& arena : *arenas)
      bytes += arena.user == user ? arena.bytes() : 0;
  }
  return bytes;
}

void ArenaPool::Evict(Arenas::iterator arena, Arenas& to) {
  // No longer sure to be resident.
  arena->reservation.MoveTo(MemoryKind::kArenas);
  to.splice(to.end(), idle_, arena);
}

void ArenaPool::Reclaim(size_t bytes, WaitingLine::Time time) {
  Arenas evicted;
  const std::scoped_lock lock(mutex_);
  for (size_t freed = 0;
       freed < bytes && !idle_.empty() && idle_.back().idle_since <= time;) {
    freed += idle_.back().bytes();
    Evict(std::prev(idle_.end()), evicted);
  }
}

absl::StatusOr<ArenaPool::Arenas::iterator> ArenaPool::Take(
    size_t bytes, size_t bytes_to_follow, uint64_t user, Promise& promise) {
  {
    Arenas evicted;
    const std::scoped_lock lock(mutex_);
    const auto fit = std::ranges::find_if(idle_, [&](const Arena& arena) {
      return bytes <= arena.bytes() && arena.bytes() <= LargestArenaFor(bytes);
    });
    if (fit != idle_.end() && promise.TryRenew(bytes_to_follow)) {
      fit->reservation.MoveTo(MemoryKind::kArenas);
      fit->user = user;
      leased_.splice(leased_.end(), idle_, fit);
      return fit;
    }
    // The new one replaces one whose runs it can take. The ledger evicts
    // others.
    const auto outgrown = std::ranges::find_if(idle_, [&](const Arena& arena) {
      return arena.bytes() < bytes && bytes <= LargestArenaFor(arena.bytes());
    });
    if (outgrown != idle_.end()) Evict(outgrown, evicted);
  }
  Arenas made(1);
  Arena& arena = made.front();
  arena.user = user;
  ASSIGN_OR_RETURN(arena.reservation,
                   ReserveMemory(MemoryKind::kArenas, bytes, bytes_to_follow));
  promise.Hold(bytes_to_follow);
  ASSIGN_OR_RETURN(arena.memory, MapPages(bytes));
  const std::scoped_lock lock(mutex_);
  leased_.splice(leased_.begin(), made);
  return leased_.begin();
}

void ArenaPool::Return(Arenas::iterator arena) {
  const bool is_wanted = Ledger::Get().IsWanted(arena->bytes());
  const WaitingLine::Time now = std::chrono::steady_clock::now();
  Arenas evicted;
  const std::scoped_lock lock(mutex_);
  arena->reservation.MoveTo(MemoryKind::kIdleArenas);
  arena->idle_since = now;
  idle_.splice(idle_.begin(), leased_, arena);
  if (is_wanted) {
    Evict(arena, evicted);
  } else if (now - idle_.back().idle_since > Ledger::kIdleTime) {
    // For a program that does not tend the ledger.
    Evict(std::prev(idle_.end()), evicted);
  }
}

ArenaLease::~ArenaLease() {
  if (arena_) pool_.Return(*arena_);
}

absl::StatusOr<std::byte*> ArenaLease::Reserve(size_t bytes,
                                               size_t bytes_to_follow) {
  promise_.Draw(SIZE_MAX);
  if (bytes > (arena_ ? (*arena_)->bytes() : 0) ||
      !promise_.TryRenew(bytes_to_follow)) {
    if (arena_) pool_.Return(*arena_);
    arena_.reset();
    ASSIGN_OR_RETURN(arena_, pool_.Take(std::max<size_t>(bytes, 1),
                                        bytes_to_follow, user_, promise_));
  }
  return arena_ ? (*arena_)->memory.get() : nullptr;
}

}  // namespace inferry
