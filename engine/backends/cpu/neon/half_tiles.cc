#include "engine/backends/cpu/neon/half_tiles.h"

#ifdef __aarch64__

#include <vector>

#include "engine/backends/cpu/neon/tile.h"

namespace inferry::cpu::neon {
namespace {

struct BF16Blocks {
  static void AddBlock(Register x, Register w, Register& sums) {
    asm volatile(INFERRY_LATER_ARM("bfmmla %0.4s, %1.8h, %2.8h")
                 : "+w"(sums)
                 : "w"(x), "w"(w));
  }
};

// As BlockSums, but the weights go through the depth one at a time.
template <int kRows, int kVectors>
class F16Sums {
 public:
  INFERRY_NEON_INLINE void Add(const std::array<const uint8_t*, kRows>& rows,
                               int64_t offset, const uint8_t* weights) {
    Register x[kRows];
    Unroll<kRows>([&](auto r)
                      INFERRY_NEON_INLINE { x[r] = Load(rows[r] + offset); });
    // A register of weights serves two of sums.
    Unroll<kHalfStep * kVectors / 2>([&](auto pair) INFERRY_NEON_INLINE {
      constexpr int kLow = 2 * pair;
      const Register w = Load(weights + pair * kRegisterBytes);
      Unroll<kRows>([&](auto r) INFERRY_NEON_INLINE {
        AddPair<kLow>(x[r], w, sums_[r]);
      });
    });
  }

  INFERRY_NEON_INLINE Register At(int row, int vector) const {
    return sums_[row][vector];
  }

 private:
  template <int kLow>
  static INFERRY_NEON_INLINE void AddPair(Register x, Register w,
                                          Register* sums) {
    asm volatile(INFERRY_LATER_ARM("fmlal %0.4s, %1.4h, %2.h[%3]")
                 : "+w"(sums[kLow % kVectors])
                 : "w"(w), "x"(x), "i"(kLow / kVectors));
    asm volatile(INFERRY_LATER_ARM("fmlal2 %0.4s, %1.4h, %2.h[%3]")
                 : "+w"(sums[(kLow + 1) % kVectors])
                 : "w"(w), "x"(x), "i"((kLow + 1) / kVectors));
  }

  Register sums_[kRows][kVectors] = {};
};

template <typename Sums, int kRows, int kVectors>
[[gnu::noinline, gnu::flatten]] void MultiplyHalfTile(const HalfProduct& p,
                                                      int64_t first_row) {
  std::array<const uint8_t*, kRows> rows;
  Unroll<kRows>([&](auto r) INFERRY_NEON_INLINE {
    rows[r] =
        reinterpret_cast<const uint8_t*>(p.left + (first_row + r) * p.depth);
  });
  Sums sums;
  const auto* weights = reinterpret_cast<const uint8_t*>(p.right);
  const int64_t end = p.depth * int64_t{sizeof(uint16_t)};
  for (int64_t offset = 0; offset < end; offset += kRegisterBytes) {
    sums.Add(rows, offset, weights);
    weights += kRegisterBytes * kLanes * kVectors;
  }
  Unroll<kRows * kVectors>([&](auto i) INFERRY_NEON_INLINE {
    const int64_t row = first_row + i / kVectors;
    const int column = i % kVectors * kLanes;
    vst1q_f32(
        p.out.row(row) + column,
        vaddq_f32(vld1q_f32(p.start.row(row) + column),
                  vreinterpretq_f32_s32(sums.At(i / kVectors, i % kVectors))));
  });
}

void RoundStep(DType half, const float* from, uint16_t* to) {
  const float32x4_t low = vld1q_f32(from);
  const float32x4_t high = vld1q_f32(from + kLanes);
  uint16x8_t halves;
  if (half == DType::kF16) {
    halves = vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(low), high));
  } else {
    asm(INFERRY_LATER_ARM("bfcvtn %0.4h, %1.4s\n\tbfcvtn2 %0.8h, %2.4s")
        : "=&w"(halves)
        : "w"(low), "w"(high));
  }
  vst1q_u16(to, halves);
}

}  // namespace

void RoundRows(DType half, int64_t rows, int64_t depth, simd::ConstMatrix left,
               const simd::Scatter& scatter, uint16_t* to) {
  const int32_t* const offsets = scatter.depth_offsets;
  const bool steps_are_whole =
      offsets == nullptr || scatter.run % kHalfStep == 0;
  for (int64_t r = 0; r < rows; ++r) {
    const float* const row =
        offsets == nullptr ? left.row(r) : left.data + scatter.row_offsets[r];
    const auto place = [&](int64_t k) {
      return row + (offsets == nullptr ? k : offsets[k]);
    };
    for (int64_t k = 0; k < depth; k += kHalfStep, to += kHalfStep) {
      if (steps_are_whole && k + kHalfStep <= depth) {
        RoundStep(half, place(k), to);
        continue;
      }
      std::array<float, kHalfStep> step = {};
      for (int64_t i = 0; i < std::min(kHalfStep, depth - k); ++i)
        step[i] = *place(k + i);
      RoundStep(half, step.data(), to);
    }
  }
}

void PackHalves(DType half, const float* filters, int64_t count, int64_t depth,
                int64_t columns, uint16_t* panel) {
  // So much of one column lies together.
  const int64_t run = half == DType::kBF16 ? kHalfStep / 2 : 1;
  std::vector<uint16_t> filter(PaddedDepth(depth));
  for (int64_t column = 0; column < count; ++column) {
    RoundRows(half, 1, depth, {filters + column * depth, depth}, {},
              filter.data());
    for (int64_t k = 0; k < depth; k += run)
      std::copy_n(&filter[k], run, panel + k * columns + column * run);
  }
}

void MultiplyHalves(DType half, const HalfProduct& product) {
  ForEachTile(
      product.rows, product.columns / kLanes,
      [&](auto height, auto width, int64_t row) {
        if (half == DType::kF16) {
          MultiplyHalfTile<F16Sums<height, width>, height, width>(product, row);
        } else {
          MultiplyHalfTile<BlockSums<BF16Blocks, height, width>, height, width>(
              product, row);
        }
      });
}

}  // namespace inferry::cpu::neon

#endif  // __aarch64__
