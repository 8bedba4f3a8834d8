// std::partial_sort with checkpoints. Thread-safe.

#ifndef ENGINE_BACKENDS_PARTIAL_SORT_H_
#define ENGINE_BACKENDS_PARTIAL_SORT_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry {

// What a Pacer counts for one change to a heap.
inline constexpr int64_t kHeapWork = 64;

// Puts the `count` least of `items` first, in order, and may lose the others.
// `count` is from 1 to their number.
template <typename T, typename Less>
absl::Status PartialSort(std::span<T> items, int64_t count, const Less& less,
                         Pacer& pacer) {
  T* const heap = items.data();
  RETURN_IF_ERROR(pacer.ForEach(count, kHeapWork, [&](int64_t i) {
    std::push_heap(heap, heap + i + 1, less);
  }));
  RETURN_IF_ERROR(pacer.ForEach(std::ssize(items) - count, 2, [&](int64_t i) {
    if (!less(heap[count + i], heap[0])) return absl::OkStatus();
    // The newcomer takes the place of the greatest, which goes past the end.
    heap[count] = heap[count + i];
    std::push_heap(heap, heap + count + 1, less);
    std::pop_heap(heap, heap + count + 1, less);
    return pacer.Spend(kHeapWork);
  }));
  return pacer.ForEach(count, kHeapWork, [&](int64_t i) {
    std::pop_heap(heap, heap + count - i, less);
  });
}

}  // namespace inferry

#endif  // ENGINE_BACKENDS_PARTIAL_SORT_H_
