#include "engine/backends/cpu/simd/levels.h"

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/levels.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/levels-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

using Bytes = hn::ScalableTag<uint8_t>;
constexpr int64_t kByteLanes = kLanesOf<uint8_t>;

void QuantizeLoop(const Quantization& levels, int64_t rows, int64_t columns,
                  ConstMatrix x, Levels y) {
  const Vector scale = Splat(levels.scale);
  const Vector low = Splat(static_cast<float>(-levels.zero));
  const Vector high = Splat(static_cast<float>(255 - levels.zero));
  const Integers zero = SplatInteger(levels.zero);
  const bool away = levels.ties == Ties::kAway;
  const auto level_of = [&](Vector value) INFERRY_INLINE {
    Vector steps = hn::Div(value, scale);
    // Just under a half, which the addition's own rounding makes up.
    if (away)
      steps =
          hn::Trunc(hn::Add(steps, hn::CopySign(Splat(0.49999997F), steps)));
    return hn::Add(NearestWithin(steps, low, high), zero);
  };
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = x.row(row);
    uint8_t* to = y.row(row);
    int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
    // Narrowing two vectors takes as many instructions as narrowing one.
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes) {
      const __m256i halves = _mm256_permute4x64_epi64(
          _mm256_packus_epi32(level_of(Read(from + i)).raw,
                              level_of(Read(from + i + kLanes)).raw),
          0b11'01'10'00);
      const __m128i bytes = _mm_packus_epi16(
          _mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
      std::memcpy(to + i, &bytes, sizeof(bytes));
    }
#endif
    for (; i < columns; i += kLanes)
      WriteLevels(columns - i, level_of(ReadUpTo(columns - i, from + i)),
                  to + i);
  }
}

void DequantizeLoop(const Quantization& levels, int64_t rows, int64_t columns,
                    ConstLevels x, Matrix y) {
  const Vector scale = Splat(levels.scale);
  const Integers zero = SplatInteger(levels.zero);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const Integers level = ReadLevels(columns - i, x.row(row) + i);
      WriteUpTo(columns - i, hn::Mul(AsFloats(hn::Sub(level, zero)), scale),
                y.row(row) + i);
    }
  }
}

void LookupLoop(const uint8_t* table, const uint8_t* x, uint8_t* y,
                int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3
  // A shuffle looks in 16 entries, so each sixteenth of the table has a turn.
  const Bytes d;
  for (; i + kByteLanes <= count; i += kByteLanes) {
    const auto level = Read(x + i);
    const auto low = hn::And(level, hn::Set(d, 15));
    const auto high = hn::ShiftRight<4>(level);
    auto found = hn::Zero(d);
#pragma GCC unroll 16
    for (int64_t part = 0; part < 16; ++part) {
      found.raw = _mm512_mask_shuffle_epi8(
          found.raw, hn::Eq(high, hn::Set(d, part)).raw,
          hn::LoadDup128(d, table + 16 * part).raw, low.raw);
    }
    Write(found, y + i);
  }
#endif
  for (; i < count; ++i) y[i] = table[x[i]];
}

void FlipLoop(const uint8_t* x, uint8_t* y, int64_t count) {
  for (int64_t i = 0; i < count; i += kByteLanes) {
    WriteUpTo(count - i,
              hn::Xor(ReadUpTo(count - i, x + i), hn::Set(Bytes(), 128)),
              y + i);
  }
}

// One operand of Combine, less its zero point.
class Steps {
 public:
  Steps(const LevelArithmetic::Operand& operand, const Strided& place)
      : zero_(SplatInteger(operand.zero)),
        place_(place),
        is_f32_(operand.is_f32) {}

  HWY_INLINE Vector At(int64_t row, int64_t column, int64_t count) const {
    const bool repeats = place_.column_stride == 0;
    if (is_f32_) {
      const float* x = place_.row<float>(row);
      return repeats ? Splat(*x) : ReadUpTo(count, x + column);
    }
    const uint8_t* x = place_.row<uint8_t>(row);
    return AsFloats(hn::Sub(
        repeats ? SplatInteger(*x) : ReadLevels(count, x + column), zero_));
  }

 private:
  Integers zero_;
  Strided place_;
  bool is_f32_;
};

void CombineLoop(const LevelArithmetic& arithmetic, const Block& block) {
  const Steps first(arithmetic.first, block.in[0]);
  const Steps second(arithmetic.second, block.in[1]);
  const Vector first_gain = Splat(arithmetic.first.gain);
  const Vector second_gain = Splat(arithmetic.second.gain);
  const Vector low = Splat(arithmetic.last.low);
  const Vector high = Splat(arithmetic.last.high);
  const Integers zero = SplatInteger(arithmetic.zero);
  const Vector push = Splat(arithmetic.push);
  const bool multiplies = arithmetic.multiplies;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* y = block.out.row<uint8_t>(row);
    for (int64_t i = 0; i < columns; i += kLanes) {
      const Vector a = hn::Mul(first.At(row, i, columns - i), first_gain);
      const Vector b = second.At(row, i, columns - i);
      const Vector v = multiplies ? hn::Mul(a, hn::Mul(b, second_gain))
                                  : hn::MulAdd(b, second_gain, a);
      WriteLevels(columns - i,
                  hn::Add(NearestWithin(hn::Mul(v, push), low, high), zero),
                  y + i);
    }
  }
}

void LargestLoop(const LevelWindows& windows) {
  const LevelWindows w = windows;
  for (int64_t pixel = 0; pixel < w.count; ++pixel) {
    for (int64_t c = 0; c < w.channels; c += kByteLanes) {
      auto largest = hn::Zero(Bytes());
      for (const int64_t offset : w.offsets) {
        largest = hn::Max(largest, ReadUpTo(w.channels - c,
                                            w.x + pixel * w.step + offset + c));
      }
      WriteUpTo(w.channels - c, largest, w.y.row(pixel) + c);
    }
  }
}

void SumLoop(const LevelWindows& windows, int32_t zero,
             const OutputStage& stage) {
  const LevelWindows w = windows;
  const Integers start =
      SplatInteger(-zero * static_cast<int32_t>(w.offsets.size()));
  const Vector gain = Splat(stage.gain);
  const Vector low = Splat(stage.last.low);
  const Vector high = Splat(stage.last.high);
  const Integers output_zero = SplatInteger(stage.zero);
  for (int64_t pixel = 0; pixel < w.count; ++pixel) {
    for (int64_t c = 0; c < w.channels; c += kLanes) {
      Integers sum = start;
      for (const int64_t offset : w.offsets) {
        sum = hn::Add(
            sum, ReadLevels(w.channels - c, w.x + pixel * w.step + offset + c));
      }
      const Integers steps =
          NearestWithin(hn::Mul(AsFloats(sum), gain), low, high);
      WriteLevels(w.channels - c, hn::Add(steps, output_zero),
                  w.y.row(pixel) + c);
    }
  }
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(QuantizeLoop);
HWY_EXPORT(DequantizeLoop);
HWY_EXPORT(LookupLoop);
HWY_EXPORT(FlipLoop);
HWY_EXPORT(CombineLoop);
HWY_EXPORT(LargestLoop);
HWY_EXPORT(SumLoop);

void Quantize(const Quantization& levels, int64_t rows, int64_t columns,
              ConstMatrix x, Levels y) {
  HWY_DYNAMIC_DISPATCH(QuantizeLoop)(levels, rows, columns, x, y);
}

void Dequantize(const Quantization& levels, int64_t rows, int64_t columns,
                ConstLevels x, Matrix y) {
  HWY_DYNAMIC_DISPATCH(DequantizeLoop)(levels, rows, columns, x, y);
}

void Lookup(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(LookupLoop)(table, x, y, count);
}

void FlipTopBit(const uint8_t* x, uint8_t* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(FlipLoop)(x, y, count);
}

void Combine(const LevelArithmetic& arithmetic, const Block& block) {
  HWY_DYNAMIC_DISPATCH(CombineLoop)(arithmetic, block);
}

void LargestLevels(const LevelWindows& windows) {
  HWY_DYNAMIC_DISPATCH(LargestLoop)(windows);
}

void SumLevels(const LevelWindows& windows, int32_t zero,
               const OutputStage& stage) {
  HWY_DYNAMIC_DISPATCH(SumLoop)(windows, zero, stage);
}

}  // namespace inferry::cpu::simd
#endif
