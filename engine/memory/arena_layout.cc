#include "engine/memory/arena_layout.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "engine/tensor/tensor.h"

namespace inferry {
namespace {

// A best-fit allocator of offsets. All beyond `top_` is free.
class FreeSpace {
 public:
  size_t Take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return std::exchange(top_, top_ + bytes);
    const auto [size, offset] = *fit;
    RemoveGap(offset, size);
    if (size > bytes) AddGap(offset + bytes, size - bytes);
    return offset;
  }

  void Give(size_t offset, size_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes);
        next != by_offset_.end()) {
      bytes += next->second;
      RemoveGap(next->first, next->second);
    }
    if (const auto after = by_offset_.lower_bound(offset);
        after != by_offset_.begin()) {
      if (const auto [start, size] = *std::prev(after);
          start + size == offset) {
        RemoveGap(start, size);
        offset = start;
        bytes += size;
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      AddGap(offset, bytes);
    }
  }

 private:
  void AddGap(size_t offset, size_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  void RemoveGap(size_t offset, size_t bytes) {
    by_offset_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t top_ = 0;
};

// An empty block takes room too, so that no two gaps have one offset.
size_t RoomFor(const Lifetime& block) {
  const size_t lines = (block.bytes + kTensorAlignment - 1) / kTensorAlignment;
  return std::max<size_t>(lines, 1) * kTensorAlignment;
}

}  // namespace

ArenaLayout LayOutArena(std::span<const Lifetime> lifetimes) {
  ArenaLayout layout;
  FreeSpace space;
  std::multimap<int, size_t> by_last_step;
  for (const Lifetime& block : lifetimes) {
    while (!by_last_step.empty() &&
           by_last_step.begin()->first < block.first_step) {
      const size_t ended = by_last_step.extract(by_last_step.begin()).mapped();
      space.Give(layout.offsets[ended], RoomFor(lifetimes[ended]));
    }
    by_last_step.emplace(block.last_step, layout.offsets.size());
    layout.offsets.push_back(space.Take(RoomFor(block)));
    layout.bytes =
        std::max(layout.bytes, layout.offsets.back() + RoomFor(block));
  }
  return layout;
}

}  // namespace inferry
