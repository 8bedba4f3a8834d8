// Arm's products of f16 or bf16 factors, with sums in f32. All but the first
// function need what it says, and are defined only for aarch64. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_NEON_HALF_TILES_H_
#define ENGINE_BACKENDS_CPU_NEON_HALF_TILES_H_

#include <cstdint>

#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/simd/products.h"
#include "engine/tensor/dtype.h"

namespace inferry::cpu::neon {

inline bool Multiplies(DType half) {
  return half == DType::kF16 ? Processor().has_fp16_fml
                             : half == DType::kBF16 && Processor().has_bf16;
}

// The depth is padded with zeros to a multiple of this.
inline constexpr int64_t kHalfStep = 8;

constexpr int64_t PaddedDepth(int64_t depth) {
  return (depth + kHalfStep - 1) & -kHalfStep;
}

// Writes each row of `left` as PaddedDepth(depth) halves.
void RoundRows(DType half, int64_t rows, int64_t depth, simd::ConstMatrix left,
               const simd::Scatter& scatter, uint16_t* to);

// Rounds `count` filters into a zeroed `panel` of `columns`, a multiple of 4.
void PackHalves(DType half, const float* filters, int64_t count, int64_t depth,
                int64_t columns, uint16_t* panel);

// out = start + left x right
struct HalfProduct {
  int64_t rows;
  int64_t columns;  // Of the panel.
  int64_t depth;    // Padded.
  const uint16_t* left;
  const uint16_t* right;
  simd::ConstMatrix start;
  simd::Matrix out;  // May be `start`.
};

void MultiplyHalves(DType half, const HalfProduct& product);

}  // namespace inferry::cpu::neon

#endif  // ENGINE_BACKENDS_CPU_NEON_HALF_TILES_H_
