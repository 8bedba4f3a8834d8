#include "engine/memory/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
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

// Owns the huge page of `slab` that has `offset` in it, and empties it at last.
std::shared_ptr<std::byte> HugePageAt(const std::shared_ptr<std::byte>& slab,
                                      size_t offset) {
  return {slab.get() + offset / kHugePageBytes * kHugePageBytes,
          [slab](std::byte* page) {
            madvise(page, kHugePageBytes, MADV_DONTNEED);
          }};
}

absl::StatusOr<std::shared_ptr<std::byte>> MapInSlab(size_t bytes) {
  thread_local std::weak_ptr<std::byte> last_slab;
  thread_local std::weak_ptr<std::byte> last_page;
  thread_local size_t used = 0;
  if (bytes > kSlabBytes / 2) return MapPages(bytes);
  std::shared_ptr<std::byte> slab = last_slab.lock();
  std::shared_ptr<std::byte> first = last_page.lock();
  // Another thread may still be emptying that page.
  if (first == nullptr) used = RoundUp(used, kHugePageBytes);
  if (slab == nullptr || used + bytes > kSlabBytes) {
    ASSIGN_OR_RETURN(slab, MapPages(kSlabBytes));
    last_slab = slab;
    used = 0;
  }
  // A model may share its first and last huge page with others.
  if (used % kHugePageBytes == 0) first = HugePageAt(slab, used);
  const std::shared_ptr<std::byte> last =
      used % kHugePageBytes + bytes <= kHugePageBytes
          ? first
          : HugePageAt(slab, used + bytes - 1);
  last_page = last;
  return std::shared_ptr<std::byte>(
      slab.get() + std::exchange(used, used + bytes),
      [first, last, bytes](std::byte* block) {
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
  bytes = RoundUp(std::max<size_t>(bytes, 1), kTensorAlignment);
  ASSIGN_OR_RETURN(Reservation reservation,
                   ReserveMemory(MemoryKind::kWeights, bytes));
  ASSIGN_OR_RETURN(auto block, MapInSlab(bytes));
  return Holding(std::move(reservation), std::move(block));
}

absl::StatusOr<std::shared_ptr<const std::byte>> MapWeights(
    int file, Reservation reservation) {
  const size_t bytes = reservation.bytes();
  if (bytes == 0) return nullptr;
  const auto failure = [] {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot map it: ", std::strerror(errno)));
  };
  void* const start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) return failure();
  Ledger::Get().AddMapped(bytes);
  std::shared_ptr<std::byte> mapping(static_cast<std::byte*>(start),
                                     [bytes](std::byte* pages) {
                                       munmap(pages, bytes);
                                       Ledger::Get().RemoveMapped(bytes);
                                     });
  PreferHugePages(start, bytes);
  // A disk's fault shows here as an error, and later as a signal. Linux before
  // 5.14 does not know this advice.
  if (madvise(start, bytes, MADV_POPULATE_READ) != 0 && errno != EINVAL)
    return failure();
  return Holding(std::move(reservation), std::move(mapping));
}

}  // namespace inferry
