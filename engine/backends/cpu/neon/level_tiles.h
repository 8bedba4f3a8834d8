// Arm's products of levels, on the best instructions that the processor has.
// They are defined only for aarch64. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_NEON_LEVEL_TILES_H_
#define ENGINE_BACKENDS_CPU_NEON_LEVEL_TILES_H_

#include <cstdint>

#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/levels.h"

namespace inferry::cpu::neon {

simd::LevelProducts LevelProductsInUse();

// Writes the exact sums of `rows`, for a panel of so many `vectors`.
void SumLevels(const simd::LevelProduct& product, Range rows, int64_t vectors,
               simd::MatrixOf<int32_t> sums);

}  // namespace inferry::cpu::neon

#endif  // ENGINE_BACKENDS_CPU_NEON_LEVEL_TILES_H_
