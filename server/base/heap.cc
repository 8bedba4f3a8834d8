#include "server/base/heap.h"

#include <malloc.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <utility>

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

// glibc would make eight for each core of the machine, whatever the quota. Each
// slowly grows to the most that its threads have ever held at once.
void KeepHeapsFew(int cores) { mallopt(M_ARENA_MAX, 2 * cores); }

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
    !defined(ABSL_HAVE_THREAD_SANITIZER) && !defined(_GLIBCXX_TSAN)

namespace {

constexpr size_t kLineBytes = 64;

// Null if the free blocks that malloc likes best do not start a line.
void* PlainBlockOnLine(size_t bytes) {
  // Kept until the end, or malloc would offer them again.
  std::array<void*, 8> misfits = {};
  void* found = nullptr;
  for (void*& misfit : misfits) {
    found = malloc(bytes);
    if (reinterpret_cast<uintptr_t>(found) % kLineBytes == 0) break;
    misfit = std::exchange(found, nullptr);
  }
  for (void* misfit : misfits) free(misfit);
  return found;
}

}  // namespace

// Tensors and all of oneDNN's objects are made with this. glibc's looks for a
// block with room to spare, and so cannot reuse the hole that an equal one
// left: as plans come and go, such holes would grow to a third of the heap.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** result, size_t alignment,
                              size_t bytes) noexcept {
  constexpr size_t kHeaderBytes = sizeof(size_t);
  constexpr size_t kMaxObjectBytes = size_t{64} << 10;
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*))
    return EINVAL;
  void* block = nullptr;
  if (alignment <= kLineBytes && bytes <= kMaxObjectBytes) {
    // With its header it takes whole lines, so that the next is aligned too.
    bytes += -(bytes + kHeaderBytes) % kLineBytes;
    block = PlainBlockOnLine(bytes);
  }
  if (block == nullptr) block = memalign(alignment, bytes);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

#endif
