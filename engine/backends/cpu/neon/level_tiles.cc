#include "engine/backends/cpu/neon/level_tiles.h"

#ifdef __aarch64__

#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/neon/tile.h"

namespace inferry::cpu::neon {
namespace {

// In each of these, AddQuads<lane>(x, w, sums) multiplies one quad of `x` by
// the quads of four columns. Those that lack a product of u8 and s8 take the
// levels less kShift.

struct Widening {
  static constexpr int kShift = 128;

  template <int kLane>
  static void AddQuads(Register x, Register w, Register& sums) {
    const int8x16_t quad = vreinterpretq_s8_s32(vdupq_laneq_s32(x, kLane));
    const int8x16_t weights = vreinterpretq_s8_s32(w);
    const int16x8_t low = vmull_s8(vget_low_s8(quad), vget_low_s8(weights));
    const int16x8_t high = vmull_high_s8(quad, weights);
    sums = vaddq_s32(sums, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
  }
};

struct DotProduct {
  static constexpr int kShift = 128;

  template <int kLane>
  static void AddQuads(Register x, Register w, Register& sums) {
    asm volatile(INFERRY_LATER_ARM("sdot %0.4s, %1.16b, %2.4b[%3]")
                 : "+w"(sums)
                 : "w"(w), "w"(x), "i"(kLane));
  }
};

struct I8mm {
  static constexpr int kShift = 0;

  template <int kLane>
  static void AddQuads(Register x, Register w, Register& sums) {
    asm volatile(INFERRY_LATER_ARM("sudot %0.4s, %1.16b, %2.4b[%3]")
                 : "+w"(sums)
                 : "w"(w), "w"(x), "i"(kLane));
  }
  static void AddBlock(Register x, Register w, Register& sums) {
    asm volatile(INFERRY_LATER_ARM("usmmla %0.4s, %1.16b, %2.16b")
                 : "+w"(sums)
                 : "w"(x), "w"(w));
  }
};

template <typename Instruction, int kRows, int kVectors>
class LevelTile {
 public:
  INFERRY_NEON_INLINE LevelTile(const simd::LevelProduct& product,
                                int64_t first_row)
      : product_(product),
        quads_(product.panel.quads),
        weights_(reinterpret_cast<const uint8_t*>(product.panel.weights)) {
    Unroll<kRows>([&](auto r) INFERRY_NEON_INLINE {
      rows_[r] = product.rows[first_row + r];
    });
  }

  INFERRY_NEON_INLINE void Sum(simd::MatrixOf<int32_t> out) {
    if constexpr (std::is_same_v<Instruction, I8mm>) {
      BlockSums<I8mm, kRows, kVectors> blocks;
      ForEachChain<simd::kLongestChain>(
          [&](int64_t offset)
              INFERRY_NEON_INLINE { blocks.Add(rows_, offset, weights_); });
      ForEachSum([&](int r, int v)
                     INFERRY_NEON_INLINE { sums_[r][v] = blocks.At(r, v); });
    } else {
      AddChains<simd::kLongestChain>();
    }
    AddChains<1>();
    ForEachSum([&](int r, int v) INFERRY_NEON_INLINE {
      vst1q_s32(out.row(r) + v * kLanes,
                vmlaq_n_s32(sums_[r][v],
                            Load(product_.panel.column_sums + v * kLanes),
                            Instruction::kShift - product_.zero));
    });
  }

 private:
  template <typename Each>
  static INFERRY_NEON_INLINE void ForEachSum(const Each& each) {
    Unroll<kRows * kVectors>(
        [&](auto i) INFERRY_NEON_INLINE { each(i / kVectors, i % kVectors); });
  }

  // Calls each(offset) with where the chain starts in a row.
  template <int kLength, typename Each>
  INFERRY_NEON_INLINE void ForEachChain(const Each& each) {
    const int32_t* const offsets = product_.quad_offsets;
    const int32_t* const end =
        quads_ + kLength * product_.panel.chains[kLength - 1];
    for (; quads_ != end; quads_ += kLength) {
      each(offsets[*quads_]);
      weights_ += kLength * kVectors * kRegisterBytes;
    }
  }

  template <int kLength>
  static INFERRY_NEON_INLINE Register ReadQuads(const uint8_t* from) {
    const Register x = kLength == 1 ? LoadLane(from) : Load(from);
    return veorq_s32(x, vreinterpretq_s32_u8(vdupq_n_u8(Instruction::kShift)));
  }

  template <int kLength>
  INFERRY_NEON_INLINE void AddChains() {
    ForEachChain<kLength>([&](int64_t offset) INFERRY_NEON_INLINE {
      Register x[kRows];
      Unroll<kRows>([&](auto r) INFERRY_NEON_INLINE {
        x[r] = ReadQuads<kLength>(rows_[r] + offset);
      });
      Unroll<kLength * kVectors>([&](auto i) INFERRY_NEON_INLINE {
        constexpr int kStep = i / kVectors;
        const Register w = Load(weights_ + i * kRegisterBytes);
        Unroll<kRows>([&](auto r) INFERRY_NEON_INLINE {
          Instruction::template AddQuads<kStep>(x[r], w,
                                                sums_[r][i % kVectors]);
        });
      });
    });
  }

  const simd::LevelProduct& product_;
  const int32_t* quads_;
  const uint8_t* weights_;
  std::array<const uint8_t*, kRows> rows_;
  Register sums_[kRows][kVectors] = {};
};

template <typename Instruction, int kRows, int kVectors>
[[gnu::noinline, gnu::flatten]] void SumLevelTile(
    const simd::LevelProduct& product, int64_t first_row,
    simd::MatrixOf<int32_t> sums) {
  LevelTile<Instruction, kRows, kVectors>(product, first_row).Sum(sums);
}

template <typename Instruction>
void SumOn(const simd::LevelProduct& product, Range rows, int64_t vectors,
           simd::MatrixOf<int32_t> sums) {
  ForEachTile(rows.size(), vectors, [&](auto height, auto width, int64_t row) {
    SumLevelTile<Instruction, height, width>(product, rows.begin + row,
                                             sums.from(row, 0));
  });
}

}  // namespace

simd::LevelProducts LevelProductsInUse() {
  using enum simd::Chaining;
  if (Processor().has_i8mm)
    return {kLanes, kWidestTile, kZippedNeighbours, "i8mm"};
  return {kLanes, kWidestTile, kNeighbours,
          Processor().has_dot_product ? "dot product" : "packed"};
}

void SumLevels(const simd::LevelProduct& product, Range rows, int64_t vectors,
               simd::MatrixOf<int32_t> sums) {
  if (Processor().has_i8mm) return SumOn<I8mm>(product, rows, vectors, sums);
  (Processor().has_dot_product ? SumOn<DotProduct>
                               : SumOn<Widening>)(product, rows, vectors, sums);
}

}  // namespace inferry::cpu::neon

#endif  // __aarch64__
