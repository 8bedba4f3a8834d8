// The working memory of runs. There are only as many arenas as runs have
// overlapped, however many networks and plans a context holds.

#ifndef ENGINE_RUNTIME_ARENA_POOL_H_
#define ENGINE_RUNTIME_ARENA_POOL_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

// Thread-safe.
class ArenaPool {
 private:
  friend class ArenaLease;

  struct Arena {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
  };

  std::mutex mutex_;
  std::vector<Arena> idle_;
};

// One arena, for the length of one run. Not thread-safe.
class ArenaLease {
 public:
  explicit ArenaLease(ArenaPool& pool);
  ArenaLease(const ArenaLease&) = delete;
  ArenaLease& operator=(const ArenaLease&) = delete;
  ~ArenaLease();

  // At least `bytes` of aligned memory. What an earlier call gave is lost.
  absl::StatusOr<std::byte*> Reserve(size_t bytes);

 private:
  ArenaPool& pool_;
  ArenaPool::Arena arena_;
  size_t most_reserved_ = 0;
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_ARENA_POOL_H_
