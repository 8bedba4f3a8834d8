// Turns the lifetimes of tensors into offsets in one arena. Thread-safe.

#ifndef ENGINE_MEMORY_ARENA_LAYOUT_H_
#define ENGINE_MEMORY_ARENA_LAYOUT_H_

#include <cstddef>
#include <span>
#include <vector>

namespace inferry {

// A block that is in use from the start of one step to the end of another.
struct Lifetime {
  size_t bytes;
  int first_step;
  int last_step;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // Multiples of kTensorAlignment.
  size_t bytes = 0;
};

// Blocks that share a step do not overlap. `lifetimes` come in order of their
// first step. Takes O(n log n) time, since every new shape is planned afresh.
ArenaLayout LayOutArena(std::span<const Lifetime> lifetimes);

}  // namespace inferry

#endif  // ENGINE_MEMORY_ARENA_LAYOUT_H_
