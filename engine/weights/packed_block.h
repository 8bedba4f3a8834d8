// Weights in the form that a kernel reads, and how they are made.

#ifndef ENGINE_WEIGHTS_PACKED_BLOCK_H_
#define ENGINE_WEIGHTS_PACKED_BLOCK_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "engine/base/digest.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Its memory may be read-only. Thread-safe once its WeightPacker has finished.
struct PackedBlock {
  std::shared_ptr<const std::byte> data;  // Aligned to kTensorAlignment.
  size_t bytes = 0;                       // A multiple of that.
};

// Takes a block from its start to its end. For one thread.
class BlockWriter {
 public:
  // The next `bytes`, as zeros, to be filled before the next call.
  virtual absl::StatusOr<std::byte*> Next(size_t bytes) = 0;

 protected:
  ~BlockWriter() = default;
};

// A block that is still to be made.
struct PackingJob {
  Digest name;  // Set only where there is a cache.
  size_t bytes = 0;
  size_t working_bytes = 0;  // About what `write` holds meanwhile.
  // May be called more than once, and on any thread.
  std::function<absl::Status(BlockWriter&)> write;
  std::shared_ptr<PackedBlock> block;
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_PACKED_BLOCK_H_
