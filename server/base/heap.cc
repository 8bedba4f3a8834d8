#include "server/base/heap.h"

#include <malloc.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

#include "absl/base/config.h"

namespace inferry {
namespace {

// Left alone, glibc raises these limits to fit the largest block that was
// freed, such as a layer's weights, and every thread then hoards that much.
// Ordinary requests and batches stay below them, and so reuse their pages.
constexpr int kMapFromBytes = 4 << 20;
constexpr int kTrimFromBytes = 16 << 20;

}  // namespace

void ReturnLargeBlocksToTheSystem() {
  mallopt(M_MMAP_THRESHOLD, kMapFromBytes);
  mallopt(M_TRIM_THRESHOLD, kTrimFromBytes);
}

// Only a free that leaves the end past the limit trims it. The blocks are never
// touched, and the one that is freed last joins all the others to that end.
void TrimOwnHeap() {
  constexpr size_t kBlockBytes = kMapFromBytes / 2;
  std::array<void* volatile, 2 * kTrimFromBytes / kBlockBytes> blocks = {};
  for (void* volatile& block : blocks) block = malloc(kBlockBytes);
  for (void* volatile& block : blocks) free(block);
}

}  // namespace inferry

// A sanitizer needs its own.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && \
    !defined(ABSL_HAVE_THREAD_SANITIZER)

// oneDNN makes all of its objects with this. glibc's looks for a block with
// room to spare, and so cannot reuse the hole that an equal one left: as plans
// came and went, such holes grew to a third of the heap.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** block, size_t alignment,
                              size_t bytes) noexcept {
  constexpr size_t kLine = 64;
  constexpr size_t kHeader = sizeof(size_t);
  constexpr size_t kMaxObjectBytes = size_t{1} << 20;
  if (alignment <= kLine && bytes <= kMaxObjectBytes) {
    // With its header it takes whole lines, so that the next is aligned too.
    bytes = (bytes + kHeader + kLine - 1) / kLine * kLine - kHeader;
    *block = malloc(bytes);
    if (*block != nullptr && reinterpret_cast<uintptr_t>(*block) % kLine == 0)
      return 0;
    free(*block);
  }
  *block = memalign(alignment, bytes);
  return *block == nullptr ? ENOMEM : 0;
}

#endif
