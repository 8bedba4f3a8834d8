// The sizes in which the server asks malloc for small blocks. Thread-safe.

#ifndef SERVER_BASE_SIZE_CLASSES_H_
#define SERVER_BASE_SIZE_CLASSES_H_

#include <cstddef>
#include <initializer_list>

namespace inferry {

inline constexpr size_t kMallocHeaderBytes = sizeof(size_t);

// glibc lets each thread keep seven freed blocks of every size up to 1 KiB.
// Those of rare sizes gather slowly, and each holds on to a page that could
// go back to the system. So the larger sizes are rounded up to a few.
constexpr size_t RoundUpToSizeClass(size_t bytes) {
  constexpr size_t kLargestExact = 288;
  if (bytes <= kLargestExact - kMallocHeaderBytes) return bytes;
  for (const size_t block : {384, 576, 768, 1024}) {
    if (bytes <= block - kMallocHeaderBytes) return block - kMallocHeaderBytes;
  }
  return bytes;
}

}  // namespace inferry

#endif  // SERVER_BASE_SIZE_CLASSES_H_
