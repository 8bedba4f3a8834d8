// Gives the heap's free pages back to the system. Thread-safe.

#ifndef ENGINE_BASE_FREE_PAGES_H_
#define ENGINE_BASE_FREE_PAGES_H_

#include <malloc.h>

namespace inferry {

// Walks the whole heap.
inline void ReleaseFreePages() {
  // glibc sets its heap up at the first use, with no lock. Where a sanitizer or
  // a preloaded library serves malloc, that use is this call.
  [[maybe_unused]] static const int kFirstAlone = malloc_trim(0);
  malloc_trim(0);
}

}  // namespace inferry

#endif  // ENGINE_BASE_FREE_PAGES_H_
