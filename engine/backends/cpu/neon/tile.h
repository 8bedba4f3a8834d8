// What the tiles of Arm's products share. It is empty on other processors.
//
// Instructions past Armv8.0 are written in assembly, so that one template
// serves processors with and without them. Loads and multiplications are
// volatile, since the compiler would reorder them until sums spill.

#ifndef ENGINE_BACKENDS_CPU_NEON_TILE_H_
#define ENGINE_BACKENDS_CPU_NEON_TILE_H_

#ifdef __aarch64__

#include <arm_neon.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

// Lets the assembler take `instruction`. The caller checks the processor.
#define INFERRY_LATER_ARM(instruction) ".arch armv8.6-a+fp16fml\n\t" instruction

#define INFERRY_NEON_INLINE __attribute__((always_inline))

namespace inferry::cpu::neon {

// Four sums of 32 bits, or 16 bytes of factors. Only instructions tell which.
using Register = int32x4_t;

inline constexpr int kLanes = 4;
inline constexpr int kRegisterBytes = 16;
// With 24 sums, there is a register for each row and two for the weights.
inline constexpr int kTallestTile = 6;
inline constexpr int kWidestTile = 4;  // In registers.

// Calls each(0), each(1) and so on, with constants.
template <int kCount, typename Each>
inline INFERRY_NEON_INLINE void Unroll(const Each& each) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>)
      INFERRY_NEON_INLINE {
        (each(std::integral_constant<int, kIndex>()), ...);
      }(std::make_integer_sequence<int, kCount>());
}

inline INFERRY_NEON_INLINE Register Load(const void* from) {
  using Bytes [[gnu::may_alias, gnu::aligned(1)]] = Register;
  Register loaded;
  asm volatile("ldr %q0, %1"
               : "=w"(loaded)
               : "m"(*static_cast<const Bytes*>(from)));
  return loaded;
}

// Four bytes, into the first lane.
inline INFERRY_NEON_INLINE Register LoadLane(const void* from) {
  using Bytes [[gnu::may_alias, gnu::aligned(1)]] = float;
  Register loaded;
  asm volatile("ldr %s0, %1"
               : "=w"(loaded)
               : "m"(*static_cast<const Bytes*>(from)));
  return loaded;
}

// sums += w * x[lane], in f32. The lane is a constant once loops are unrolled.
inline INFERRY_NEON_INLINE void AddLaneProduct(Register x, int lane, Register w,
                                               float32x4_t& sums) {
#define INFERRY_LANE(lane)                            \
  case lane:                                          \
    asm volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" \
                 : "+w"(sums)                         \
                 : "w"(w), "w"(x));                   \
    return
  switch (lane) {
    INFERRY_LANE(0);  // NOLINT(bugprone-branch-clone): their assembly differs.
    INFERRY_LANE(1);
    INFERRY_LANE(2);
    INFERRY_LANE(3);
    default:
      __builtin_unreachable();
  }
#undef INFERRY_LANE
}

// The low halves of two registers, and then their high halves.
inline std::array<Register, 2> ZipHalves(Register a, Register b) {
  const int64x2_t first = vreinterpretq_s64_s32(a);
  const int64x2_t second = vreinterpretq_s64_s32(b);
  return {vreinterpretq_s32_s64(vzip1q_s64(first, second)),
          vreinterpretq_s32_s64(vzip2q_s64(first, second))};
}

// The sums of a tile in blocks of 2x2, as the matrix instructions hold them. An
// odd last row is its own partner. Instruction::AddBlock(x, w, sums) multiplies
// 8 bytes of each of two rows by 8 bytes of each of two columns.
template <typename Instruction, int kRows, int kVectors>
class BlockSums {
 public:
  // Takes 16 bytes of each row. The `weights` hold the first 8 bytes of every
  // column, and then the second.
  INFERRY_NEON_INLINE void Add(const std::array<const uint8_t*, kRows>& rows,
                               int64_t offset, const uint8_t* weights) {
    std::array<std::array<Register, 2>, kPairs> x;
    Unroll<kPairs>([&](auto pair) INFERRY_NEON_INLINE {
      constexpr int kPartner = std::min(2 * pair + 1, kRows - 1);
      x[pair] = ZipHalves(Load(rows[2 * pair] + offset),
                          Load(rows[kPartner] + offset));
    });
    Unroll<4 * kVectors>([&](auto i) INFERRY_NEON_INLINE {
      const Register w = Load(weights + i * kRegisterBytes);
      Unroll<kPairs>([&](auto pair) INFERRY_NEON_INLINE {
        Instruction::AddBlock(x[pair][i / (2 * kVectors)], w,
                              sums_[pair][i % (2 * kVectors)]);
      });
    });
  }

  // Four neighbouring sums of one row.
  INFERRY_NEON_INLINE Register At(int row, int vector) const {
    return ZipHalves(sums_[row / 2][2 * vector],
                     sums_[row / 2][2 * vector + 1])[row % 2];
  }

 private:
  static constexpr int kPairs = (kRows + 1) / 2;

  Register sums_[kPairs][2 * kVectors] = {};
};

// Calls tile(height, vectors, first_row) until all `rows` are done. The first
// two are constants.
template <typename Tile>
void ForEachTile(int64_t rows, int64_t vectors, const Tile& tile) {
  Unroll<kWidestTile>([&](auto fewer) {
    const std::integral_constant<int, fewer + 1> width;
    if (vectors != width) return;
    int64_t row = 0;
    const auto take = [&](auto height) {
      for (; rows - row >= height; row += height) tile(height, width, row);
    };
    take(std::integral_constant<int, kTallestTile>());
    take(std::integral_constant<int, 4>());
    take(std::integral_constant<int, 2>());
    take(std::integral_constant<int, 1>());
  });
}

}  // namespace inferry::cpu::neon

#endif  // __aarch64__

#endif  // ENGINE_BACKENDS_CPU_NEON_TILE_H_
