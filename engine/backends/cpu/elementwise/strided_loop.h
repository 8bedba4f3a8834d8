// A parallel loop over tensors that are laid out differently.

#ifndef ENGINE_BACKENDS_CPU_ELEMENTWISE_STRIDED_LOOP_H_
#define ENGINE_BACKENDS_CPU_ELEMENTWISE_STRIDED_LOOP_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/elementwise/block.h"

namespace inferry::cpu {

// Merges axes where it can, and cuts the innermost two into blocks. Immutable
// and thread-safe.
class StridedLoop {
 public:
  // Where a tensor keeps each position of the loop, in elements.
  struct Operand {
    size_t element_size;
    Shape strides;
    int64_t start = 0;
  };

  // A dense tensor of `type`, whose axes of size 1 repeat.
  static Operand Broadcasting(const TensorType& type);

  // The output comes first in `operands`. `shape` is not empty of elements.
  StridedLoop(const Shape& shape, std::span<const Operand> operands);

  absl::Status Run(const RunArgs& run, std::span<const Buffer> inputs,
                   absl::FunctionRef<void(const Block&)> body) const;

  size_t bytes() const { return sizeof(*this) + axes_.size() * sizeof(Axis); }

 private:
  static constexpr int kMaxOperands = Block::kMaxInputs + 1;
  using PerOperand = std::array<int64_t, kMaxOperands>;

  struct Axis {
    int64_t size = 1;
    PerOperand strides = {};
    int64_t tile = 1;  // Positions in one block.
  };

  std::vector<Axis> axes_;  // At least two.
  PerOperand element_sizes_ = {};
  PerOperand starts_ = {};
  int64_t block_count_ = 1;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_ELEMENTWISE_STRIDED_LOOP_H_
