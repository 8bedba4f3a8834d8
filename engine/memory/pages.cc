#include "engine/memory/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "engine/tensor/tensor.h"

namespace inferry {
namespace {

constexpr size_t kSlabBytes = 8 * kHugePageBytes;

size_t RoundUp(size_t bytes, size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

absl::StatusOr<std::shared_ptr<std::byte>> MapInSlab(size_t bytes) {
  thread_local std::weak_ptr<std::byte> last_slab;
  thread_local size_t used = 0;
  if (bytes > kSlabBytes / 2) return MapPages(bytes);
  std::shared_ptr<std::byte> slab = last_slab.lock();
  if (slab == nullptr || used + bytes > kSlabBytes) {
    auto fresh = MapPages(kSlabBytes);
    if (!fresh.ok()) return fresh;
    last_slab = slab = *std::move(fresh);
    used = 0;
  }
  // A slab may outlive a model by sharing its last bytes with the next one.
  return std::shared_ptr<std::byte>(
      slab.get() + std::exchange(used, used + bytes),
      [slab, bytes](std::byte* block) {
        const size_t page = sysconf(_SC_PAGESIZE);
        void* start = block;
        size_t room = bytes;
        if (std::align(page, page, start, room) != nullptr) {
          madvise(start, room / page * page, MADV_DONTNEED);
        }
      });
}

}  // namespace

// Only whole ones, so that a small block stays small. Mere advice.
void PreferHugePages(void* block, size_t bytes) {
  if (std::align(kHugePageBytes, kHugePageBytes, block, bytes) != nullptr)
    madvise(block, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

absl::StatusOr<std::shared_ptr<std::byte>> MapPages(size_t bytes) {
  // With room to start on a huge page. What is never touched costs nothing.
  const size_t length = RoundUp(bytes, kHugePageBytes) + kHugePageBytes;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", bytes, " bytes"));
  }
  void* start = mapping;
  size_t room = length;
  std::align(kHugePageBytes, bytes, start, room);
  PreferHugePages(start, bytes);
  return std::shared_ptr<std::byte>(
      static_cast<std::byte*>(start),
      [mapping, length](std::byte*) { munmap(mapping, length); });
}

absl::StatusOr<std::shared_ptr<std::byte>> AllocatePages(size_t bytes) {
  ASSIGN_OR_RETURN(Reservation reservation,
                   ReserveMemory(MemoryKind::kScratch, bytes));
  ASSIGN_OR_RETURN(auto block, MapPages(bytes));
  return Holding(std::move(reservation), std::move(block));
}

absl::StatusOr<std::shared_ptr<std::byte>> AllocateWeights(size_t bytes) {
  bytes = RoundUp(bytes, kTensorAlignment);
  ASSIGN_OR_RETURN(Reservation reservation,
                   ReserveMemory(MemoryKind::kWeights, bytes));
  ASSIGN_OR_RETURN(auto block, MapInSlab(bytes));
  return Holding(std::move(reservation), std::move(block));
}

}  // namespace inferry
