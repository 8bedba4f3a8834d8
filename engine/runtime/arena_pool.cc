#include "engine/runtime/arena_pool.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/memory/pages.h"

namespace inferry {
namespace {

// A larger arena is kept only while runs need much of it, so that one huge
// request does not hold its memory for ever.
constexpr size_t kAlwaysKeptBytes = size_t{256} << 20;

}  // namespace

ArenaLease::ArenaLease(ArenaPool& pool) : pool_(pool) {
  const std::scoped_lock lock(pool_.mutex_);
  if (pool_.idle_.empty()) return;
  // The last one used is the likeliest to be in cache.
  arena_ = std::move(pool_.idle_.back());
  pool_.idle_.pop_back();
}

ArenaLease::~ArenaLease() {
  if (arena_.bytes > std::max(kAlwaysKeptBytes, 4 * most_reserved_)) return;
  const std::scoped_lock lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(arena_));
}

absl::StatusOr<std::byte*> ArenaLease::Reserve(size_t bytes) {
  most_reserved_ = std::max(most_reserved_, bytes);
  if (bytes > arena_.bytes) {
    arena_ = {};
    ASSIGN_OR_RETURN(arena_.memory, AllocatePages(bytes));
    arena_.bytes = bytes;
  }
  return arena_.memory.get();
}

}  // namespace inferry
