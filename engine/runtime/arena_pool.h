// The working memory of runs. Arenas are shared by all of a context's networks,
// and one that stays idle goes back to the system.

#ifndef ENGINE_RUNTIME_ARENA_POOL_H_
#define ENGINE_RUNTIME_ARENA_POOL_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/base/memory_scope.h"

namespace inferry {

// Thread-safe.
class ArenaPool final : public Reclaimable {
 public:
  ArenaPool();
  ArenaPool(const ArenaPool&) = delete;
  ArenaPool& operator=(const ArenaPool&) = delete;
  ~ArenaPool();

  // Of the arenas that `user` has now, or had last.
  size_t BytesOf(uint64_t user) const;

  void Reclaim(size_t bytes, WaitingLine::Time time) override;

 private:
  friend class ArenaLease;

  struct Arena {
    size_t bytes() const { return reservation.bytes(); }

    Reservation reservation;
    std::shared_ptr<std::byte> memory;
    uint64_t user = 0;
    WaitingLine::Time idle_since;
  };
  using Arenas = std::list<Arena>;

  absl::StatusOr<Arenas::iterator> Take(size_t bytes, size_t bytes_to_follow,
                                        uint64_t user, Promise& promise);
  void Return(Arenas::iterator arena);
  // Under the lock, which `to` must outlive: unmapping is slow.
  void Evict(Arenas::iterator arena, Arenas& to);

  mutable std::mutex mutex_;
  Arenas leased_;
  Arenas idle_;  // The latest comes first: it is the likeliest to be in cache.
};

// One arena, for the length of one run. For one thread's stack.
class ArenaLease {
 public:
  ArenaLease(ArenaPool& pool, uint64_t user) : pool_(pool), user_(user) {}
  ArenaLease(const ArenaLease&) = delete;
  ArenaLease& operator=(const ArenaLease&) = delete;
  ~ArenaLease();

  // At least `bytes` of aligned memory. What an earlier call gave is lost. It
  // waits until `bytes_to_follow` are free as well, which other arenas then
  // leave free.
  absl::StatusOr<std::byte*> Reserve(size_t bytes, size_t bytes_to_follow);

 private:
  ArenaPool& pool_;
  const uint64_t user_;
  Promise promise_;
  std::optional<ArenaPool::Arenas::iterator> arena_;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_ARENA_POOL_H_
