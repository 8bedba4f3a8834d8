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
  T* const rest = heap + count;
  const auto sift = [heap, rest, &less, &pacer](int64_t begin, int64_t end) {
    for (T* item = rest + begin; item < rest + end; ++item) {
      item = std::find_if(item, rest + end,
                          [&less, greatest = *heap](const T& other) {
                            return less(other, greatest);
                          });
      if (item == rest + end) break;
      // The newcomer takes the place of the greatest, which goes past the end.
      *rest = *item;
      std::push_heap(heap, rest + 1, less);
      std::pop_heap(heap, rest + 1, less);
      RETURN_IF_ERROR(pacer.Spend(kHeapWork));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(pacer.ForRanges(std::ssize(items) - count, 2, sift));
  return pacer.ForEach(count, kHeapWork, [&](int64_t i) {
    std::pop_heap(heap, heap + count - i, less);
  });
}

}  // namespace inferry

#endif  // ENGINE_BACKENDS_PARTIAL_SORT_H_
