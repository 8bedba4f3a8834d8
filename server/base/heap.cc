#include "server/base/heap.h"

#include <malloc.h>

#include <array>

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
