// Memory that kernels sweep in every run, on huge pages where the system gives
// them. It comes straight from the system, and goes back to it when freed.
// Thread-safe.

#ifndef ENGINE_MEMORY_PAGES_H_
#define ENGINE_MEMORY_PAGES_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "engine/base/memory_scope.h"

namespace inferry {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;
// From this size, a passing block is better off on pages of its own than in the
// heap: they are soon filled, and leave no hole.
inline constexpr size_t kOwnPagesBytes = 2 * kHugePageBytes;

// Asks for the whole huge pages inside a block that has not been touched yet.
void PreferHugePages(void* block, size_t bytes);

// Zeros, aligned to a page, for a caller that has reserved them in the ledger.
absl::StatusOr<std::shared_ptr<std::byte>> MapPages(size_t bytes);

// The same, reserved as a kernel's scratch memory.
absl::StatusOr<std::shared_ptr<std::byte>> AllocatePages(size_t bytes);

// Zeros, aligned to kTensorAlignment. Blocks that one thread asks for in turn
// share pages, which last until all of those blocks are freed.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateWeights(size_t bytes);

// The first `reservation.bytes()` of `file`, read-only and in memory. Processes
// that map the same file share its pages. It outlasts the file's name.
absl::StatusOr<std::shared_ptr<const std::byte>> MapWeights(
    int file, Reservation reservation);

}  // namespace inferry

#endif  // ENGINE_MEMORY_PAGES_H_
