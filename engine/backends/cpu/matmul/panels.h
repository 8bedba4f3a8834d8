// A right operand that changes from run to run, packed into scratch memory in
// panels as a PackedMatrix has them.

#ifndef ENGINE_BACKENDS_CPU_MATMUL_PANELS_H_
#define ENGINE_BACKENDS_CPU_MATMUL_PANELS_H_

#include <cstdint>

#include "engine/backends/cpu/simd/products.h"

namespace inferry::cpu {

// Copies a depth x columns matrix, whose columns lie `column_stride` apart.
void PackPanel(simd::ConstMatrix from, int64_t column_stride, int64_t depth,
               int64_t columns, simd::Matrix to);

// Thread-compatible.
class Panels {
 public:
  Panels(int64_t depth, int64_t columns)
      : depth_(depth), columns_(columns), registers_(simd::RegistersInUse()) {}

  // In floats.
  int64_t size() const {
    const int64_t width = registers_.panel_columns;
    return CeilDiv(columns_, width) * width * depth_;
  }

  // Takes `scale` times `from`, whose columns lie `column_stride` apart.
  void Pack(simd::ConstMatrix from, int64_t column_stride, float scale,
            float* memory);

  // out = left x this + added. `added` may be null, or `out`.
  void Multiply(int64_t rows, simd::ConstMatrix left, simd::ConstMatrix added,
                simd::Matrix out) const;

 private:
  int64_t depth_;
  int64_t columns_;
  simd::Registers registers_;
  float* data_ = nullptr;
};

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_MATMUL_PANELS_H_
