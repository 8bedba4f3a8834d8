// Activations and arithmetic that feed one another, in one pass over memory:
// each piece goes through all of them while it is in cache.

#ifndef ENGINE_BACKENDS_CPU_ELEMENTWISE_ELEMENTWISE_CHAIN_H_
#define ENGINE_BACKENDS_CPU_ELEMENTWISE_ELEMENTWISE_CHAIN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/backends/backend.h"
#include "engine/backends/cpu/elementwise/strided_loop.h"

namespace inferry::cpu {

// On f32 or f64. A plain value; its functions are thread-safe.
struct ElementwiseChain {
  static constexpr size_t kMaxInstructions = 12;
  static constexpr size_t kPieceBytes = 4096;

  // Operands are numbered with the inputs first, then each result.
  struct Instruction {
    std::variant<op::Unary, op::Binary> op;
    std::array<int, 2> operands;
  };

  int64_t piece_size() const { return kPieceBytes / SizeOf(dtype); }
  // Those of a run's inputs that it reads, in its own order.
  std::array<Buffer, Block::kMaxInputs> BuffersOf(const RunArgs& run) const;

  // Fills `block.out`, which may be exactly one of the inputs.
  void Run(const Block& block) const;
  // Hands the values of a piece to `take`, with a column stride of 1. With no
  // instructions they are those of the first input.
  void Evaluate(const Block& piece,
                absl::FunctionRef<void(const Strided&)> take) const;

  DType dtype;
  std::vector<int> inputs;  // Among a run's.
  std::vector<Instruction> instructions;
};

// reduce.cc. Reduces the values that `chain` gives over `shape`, where each of
// its inputs lies as in `sources`.
Launch ReductionLaunch(const op::Reduce& op, ElementwiseChain chain,
                       const Shape& shape,
                       std::span<const StridedLoop::Operand> sources);

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_ELEMENTWISE_ELEMENTWISE_CHAIN_H_
