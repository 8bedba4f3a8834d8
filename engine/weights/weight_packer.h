// Packs a network's weights: all layers at once after it has been compiled, and
// through the cache if there is one. For the stack of the thread that compiles.

#ifndef ENGINE_WEIGHTS_WEIGHT_PACKER_H_
#define ENGINE_WEIGHTS_WEIGHT_PACKER_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/weights/load_threads.h"
#include "engine/weights/packed_block.h"

namespace inferry {

class CacheEntry;

// While one lives, the kernels that its thread prepares get their weights from
// it. Without one, each is packed at once.
class WeightPacker {
 public:
  using Block = std::shared_ptr<const PackedBlock>;
  using Pack = std::function<absl::Status(const Tensor& source, BlockWriter&)>;

  // `entry` may be null.
  explicit WeightPacker(CacheEntry* entry);
  WeightPacker(const WeightPacker&) = delete;
  WeightPacker& operator=(const WeightPacker&) = delete;
  ~WeightPacker();

  // A block of `bytes`, which has its data after Finish. `layout` names all
  // that `pack` depends on, but for `source`, the build and the processor.
  static absl::StatusOr<Block> Later(const std::string& layout, Tensor source,
                                     size_t bytes, Pack pack);
  // For a kernel that must see its block at once. `name` is asked only where
  // there is a cache, and `pack` only where that lacks the block.
  static absl::StatusOr<Block> Now(
      absl::FunctionRef<Digest()> name,
      absl::FunctionRef<absl::StatusOr<std::vector<std::byte>>()> pack);

  absl::Status Finish(LoadThreads threads);

 private:
  WeightPacker* const outer_;
  CacheEntry* const entry_;
  std::vector<PackingJob> jobs_;
  size_t streamed_bytes_ = 0;  // Of the blocks whose sources are not in memory.
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_WEIGHT_PACKER_H_
