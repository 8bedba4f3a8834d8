#include "engine/backends/cpu/elementwise/elementwise_chain.h"

#include <algorithm>
#include <utility>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/simd/simd.h"

namespace inferry::cpu {
namespace {

// Rows up to this long are first copied together, to fill whole vectors.
constexpr int64_t kShortRow = 32;

bool IsDense(const Strided& operand, const Block& piece) {
  return operand.column_stride == 1 &&
         (operand.row_stride == piece.columns || piece.rows == 1);
}

bool IsScalar(const Strided& operand) {
  return operand.row_stride == 0 && operand.column_stride == 0;
}

template <typename T>
void ApplyUnary(const op::Unary& op, const Block& block) {
  const Strided& x = block.in[0];
  for (int64_t row = 0; row < block.rows; ++row) {
    T* y = block.out.row<T>(row);
    const bool repeats = x.column_stride == 0;
    simd::Unary(op, x.row<T>(row), y, repeats ? 1 : block.columns);
    if (repeats) std::fill_n(y + 1, block.columns - 1, *y);
  }
}

// One piece's way through a chain.
class PieceRun {
 public:
  PieceRun(const ElementwiseChain& chain, const Block& piece)
      : chain_(chain), piece_(piece) {}

  // Writes to the piece's output if it has one that the loops can fill, and
  // returns where the values are.
  Strided Compute() {
    const bool flattens = piece_.columns <= kShortRow && piece_.rows > 1 &&
                          !chain_.instructions.empty();
    for (size_t i = 0; i < chain_.inputs.size(); ++i) {
      const Strided& input = piece_.in[i];
      const int64_t step = input.column_stride;
      const bool suits =
          flattens ? IsDense(input, piece_) || IsScalar(input)
                   : step == 1 || (step == 0 && !chain_.instructions.empty());
      operands_[i] = suits ? input : Copied(input);
    }
    const bool fills_output = piece_.out.data != nullptr &&
                              (!flattens || IsDense(piece_.out, piece_));
    size_t count = chain_.inputs.size();
    for (const auto& instruction : chain_.instructions) {
      const bool is_last = &instruction == &chain_.instructions.back();
      operands_[count] = is_last && fills_output ? piece_.out : Temporary();
      Apply(instruction, operands_[count++]);
    }
    return operands_[chain_.instructions.empty() ? 0 : count - 1];
  }

 private:
  static constexpr size_t kMaxOperands =
      Block::kMaxInputs + ElementwiseChain::kMaxInstructions;

  Strided Temporary() { return {memory_[used_++], piece_.columns, 1}; }

  Strided Copied(const Strided& input) {
    const Strided copy = Temporary();
    CopyBlock(chain_.dtype, {piece_.rows, piece_.columns, copy, {input}});
    return copy;
  }

  void Apply(const ElementwiseChain::Instruction& instruction,
             const Strided& out) const {
    const auto [a, b] = instruction.operands;
    Block step;
    step.rows = piece_.rows;
    step.columns = piece_.columns;
    step.out = out;
    step.in[0] = operands_[a];
    step.in[1] = operands_[b];
    const auto is_flat = [&](const Strided& operand) {
      return IsDense(operand, piece_) || IsScalar(operand);
    };
    if (IsDense(out, piece_) && is_flat(step.in[0]) && is_flat(step.in[1])) {
      step.columns *= std::exchange(step.rows, 1);
    }
    if (const auto* binary = std::get_if<op::Binary>(&instruction.op)) {
      simd::Binary(binary->kind, chain_.dtype, step);
    } else if (chain_.dtype == DType::kF32) {
      ApplyUnary<float>(std::get<op::Unary>(instruction.op), step);
    } else {
      ApplyUnary<double>(std::get<op::Unary>(instruction.op), step);
    }
  }

  alignas(kTensorAlignment)
      std::byte memory_[kMaxOperands][ElementwiseChain::kPieceBytes];
  const ElementwiseChain& chain_;
  const Block& piece_;
  std::array<Strided, kMaxOperands> operands_;
  size_t used_ = 0;
};

}  // namespace

std::array<Buffer, Block::kMaxInputs> ElementwiseChain::BuffersOf(
    const RunArgs& run) const {
  std::array<Buffer, Block::kMaxInputs> buffers;
  for (size_t i = 0; i < inputs.size(); ++i) buffers[i] = run.inputs[inputs[i]];
  return buffers;
}

void ElementwiseChain::Run(const Block& block) const {
  const auto run_piece = [this](const Block& piece) {
    Evaluate(piece, [&](const Strided& values) {
      if (values.data == piece.out.data) return;
      CopyBlock(dtype, {piece.rows, piece.columns, piece.out, {values}});
    });
  };
  if (block.rows * block.columns * SizeOf(dtype) <= kPieceBytes)
    return run_piece(block);
  const int64_t columns = std::min(block.columns, piece_size());
  const int64_t rows = piece_size() / columns;
  const auto element = static_cast<int64_t>(SizeOf(dtype));
  for (int64_t row = 0; row < block.rows; row += rows) {
    for (int64_t column = 0; column < block.columns; column += columns) {
      const auto moved = [&](Strided operand) {
        operand.data += element * (row * operand.row_stride +
                                   column * operand.column_stride);
        return operand;
      };
      Block piece;
      piece.rows = std::min(rows, block.rows - row);
      piece.columns = std::min(columns, block.columns - column);
      piece.out = moved(block.out);
      for (size_t i = 0; i < inputs.size(); ++i) {
        piece.in[i] = moved(block.in[i]);
      }
      run_piece(piece);
    }
  }
}

void ElementwiseChain::Evaluate(
    const Block& piece, absl::FunctionRef<void(const Strided&)> take) const {
  PieceRun run(*this, piece);
  take(run.Compute());
}

}  // namespace inferry::cpu
