// The program's operator new. Loads and runs fill strings, vectors and messages
// of any size, in our code and in libraries. Here the ledger learns of them
// before they are allocated, and a refusal fails that load or run alone.

#include <malloc.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "absl/base/config.h"
#include "engine/base/memory_scope.h"

// A sanitizer needs its own operator new.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && \
    !defined(ABSL_HAVE_THREAD_SANITIZER)

namespace inferry {
namespace {

// The reservations of the blocks that have one. Thread-safe.
class Blocks {
 public:
  static Blocks& Get() {
    static Blocks* const kBlocks = new Blocks;  // Deletes outlast main.
    return *kBlocks;
  }

  void Add(void* block, Reservation reservation) {
    const std::scoped_lock lock(mutex_);
    const OutsideScopes outside;
    reservations_.emplace(block, std::move(reservation));
  }

  Reservation Remove(void* block) {
    const std::scoped_lock lock(mutex_);
    auto node = reservations_.extract(block);
    return node ? std::move(node.mapped()) : Reservation();
  }

 private:
  std::mutex mutex_;
  // Its own blocks are all small, and so never come back here.
  std::map<void*, Reservation> reservations_;
};

void* Allocate(size_t bytes) {
  void* const block = std::malloc(bytes == 0 ? 1 : bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void* AllocateCounted(size_t bytes) {
  absl::StatusOr<Reservation> reservation = MemoryScope::ReserveHeap(bytes);
  if (!reservation.ok()) throw std::bad_alloc();
  if (reservation->bytes() == 0) return Allocate(bytes);
  std::unique_ptr<void, decltype(&std::free)> block(Allocate(bytes), std::free);
  Blocks::Get().Add(block.get(), *std::move(reservation));
  return block.release();
}

void Free(void* block) {
  if (malloc_usable_size(block) < kLargeBlockBytes) return std::free(block);
  const Reservation reservation = Blocks::Get().Remove(block);
  std::free(block);
}

}  // namespace
}  // namespace inferry

// The forms for arrays, and those that do not throw, call these. Inlined, they
// would look to GCC like a mismatch of new and free.
void* operator new(size_t bytes) {
  return inferry::MemoryScope::CoversHeap() ? inferry::AllocateCounted(bytes)
                                            : inferry::Allocate(bytes);
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  inferry::Free(block);
}

[[gnu::noinline]] void operator delete(void* block, size_t bytes) noexcept {
  if (bytes < inferry::kLargeBlockBytes) return std::free(block);
  inferry::Free(block);
}

#endif
