// The piece of work that an inner loop is given. Plain values.

#ifndef ENGINE_BACKENDS_CPU_ELEMENTWISE_BLOCK_H_
#define ENGINE_BACKENDS_CPU_ELEMENTWISE_BLOCK_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace inferry::cpu {

// A matrix within a tensor. Strides count elements; 0 repeats.
struct Strided {
  template <typename T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(data) + index * row_stride;
  }

  // No defaults: clearing a Block takes as long as a small step's arithmetic.
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct Block {
  static constexpr int kMaxInputs = 6;

  int64_t rows;
  int64_t columns;
  Strided out;
  std::array<Strided, kMaxInputs> in;
};

template <typename T>
T At(const Strided& operand, int64_t row, int64_t column) {
  return operand.row<T>(row)[column * operand.column_stride];
}

// Fills the block with element(copy of the block, row, column). The copy lets
// the compiler see that the output does not overwrite the strides.
template <typename Element>
void Fill(Block block, Element element) {
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* y = block.out.row<decltype(element(block, 0, 0))>(row);
    for (int64_t i = 0; i < block.columns; ++i) y[i] = element(block, row, i);
  }
}

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_ELEMENTWISE_BLOCK_H_
