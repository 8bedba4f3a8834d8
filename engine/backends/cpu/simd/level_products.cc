#include <algorithm>
#include <cstring>
#include <type_traits>

#include "engine/backends/cpu/instruction_sets.h"
#include "engine/backends/cpu/neon/level_tiles.h"
#include "engine/backends/cpu/range.h"
#include "engine/backends/cpu/simd/levels.h"
#include "engine/backends/cpu/simd/products.h"
#include "engine/graph/fixed_point.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/level_products.cc"
#include "hwy/foreach_target.h"
#include "hwy/cache_control.h"
#include "engine/backends/cpu/simd/levels-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kLevelVectors = HWY_TARGET == HWY_NEON ? 4 : 2;
// Sums wait for the output stage in rows of a panel, some tiles at a time.
constexpr int64_t kSumColumns = kLevelVectors * kLanes;
constexpr int64_t kTilesAtOnce = 4;
constexpr int64_t kRowsAtOnce = kTilesAtOnce * kLevelTileRows;

HWY_INLINE Integers AsIntegers(Integers v) { return v; }
HWY_INLINE Integers AsIntegers(Vector v) { return hn::ConvertTo(Whole(), v); }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// The product over 2^31, rounded.
HWY_INLINE Integers HighProduct(Integers a, Integers b) {
  const hn::Repartition<int64_t, Whole> wide;
  // It is in the upper lane of each pair.
  const auto of_even_lanes = [&](Integers x, Integers y) HWY_ATTR {
    return hn::BitCast(
        Whole(),
        hn::ShiftLeft<1>(hn::Add(hn::MulEven(x, y), hn::Set(wide, 1 << 30))));
  };
  return hn::OddEven(of_even_lanes(hn::Shuffle2301(a), hn::Shuffle2301(b)),
                     hn::Shuffle2301(of_even_lanes(a, b)));
}
#elif HWY_TARGET == HWY_NEON
HWY_INLINE Integers HighProduct(Integers a, Integers b) {
  return Integers(vqrdmulhq_s32(a.raw, b.raw));
}
#endif

// FixedPointSteps for one vector of columns, in place.
template <typename Sum>
HWY_INLINE void ToFixedPointSteps(MatrixOf<const int32_t> fixed, int64_t rows,
                                  Sum* sums) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON
  const Integers bias = Read(fixed.row(0));
  const Integers multipliers = Read(fixed.row(1));
  const Integers shifts = Read(fixed.row(2));
  const hn::RebindToUnsigned<Whole> bits;
  const Integers half = hn::BitCast(
      Whole(),
      hn::ShiftRight<1>(hn::Shl(hn::Set(bits, 1), hn::BitCast(bits, shifts))));
  const Integers shifts_at_all =
      hn::VecFromMask(Whole(), hn::Gt(shifts, hn::Zero(Whole())));
  for (int64_t row = 0; row < rows; ++row, sums += kSumColumns) {
    const Integers total = hn::Add(AsIntegers(Read(sums)), bias);
    const Integers high = HighProduct(total, multipliers);
    const Integers rounder =
        hn::Add(half, hn::And(hn::ShiftRight<31>(high), shifts_at_all));
    const Integers steps = hn::Shr(hn::Add(high, rounder), shifts);
    if constexpr (std::is_same_v<Sum, float>) {
      Write(AsFloats(steps), sums);
    } else {
      Write(steps, sums);
    }
  }
#else
  for (int64_t row = 0; row < rows; ++row, sums += kSumColumns) {
    for (int64_t i = 0; i < kLanes; ++i) {
      sums[i] = FixedPointSteps(sums[i], fixed.row(0)[i], fixed.row(1)[i],
                                fixed.row(2)[i]);
    }
  }
#endif
}

// One vector of columns, of which `count` exist. `Residual` may be void.
template <typename Out, typename Residual, typename Sum>
HWY_INLINE void FinishColumns(const OutputStage& stage, const OutputColumns& at,
                              int64_t column, int64_t count, Range rows,
                              const Sum* sums) {
  Vector scale = Splat(1);
  Vector bias = Splat(0);
  if (at.fixed.data == nullptr) {
    scale = hn::Mul(ReadUpTo(count, at.scales + column), Splat(stage.gain));
    bias = hn::Mul(ReadUpTo(count, at.bias + column), Splat(stage.gain));
  }
  const Vector first_low = Splat(stage.first.low);
  const Vector first_high = Splat(stage.first.high);
  const bool clamps_first =
      stage.first.low > -kInfinity || stage.first.high < kInfinity;
  const bool rounds = stage.second_gain.has_value();
  const Vector second_gain = Splat(stage.second_gain.value_or(1));
  const Integers residual_zero = SplatInteger(stage.residual_zero);
  const Vector residual_gain = Splat(stage.residual_gain);
  const Vector low = Splat(stage.last.low);
  const Vector high = Splat(stage.last.high);
  const Integers zero = SplatInteger(stage.zero);
  const MatrixOf<const std::byte> residuals = at.residual;
  const MatrixOf<std::byte> out = at.out;
  for (int64_t row = rows.begin; row < rows.end; ++row, sums += kSumColumns) {
    Vector v = hn::MulAdd(AsFloats(Read(sums)), scale, bias);
    if constexpr (!std::is_void_v<Residual>) {
      if (clamps_first) v = Clip(v, first_low, first_high);
      if (rounds) v = hn::Mul(hn::Round(v), second_gain);
      const auto* from =
          reinterpret_cast<const Residual*>(residuals.row(row)) + column;
      if constexpr (std::is_same_v<Residual, float>) {
        v = hn::MulAdd(ReadUpTo(count, from), residual_gain, v);
      } else {
        v = hn::MulAdd(
            AsFloats(hn::Sub(ReadLevels(count, from), residual_zero)),
            residual_gain, v);
      }
    }
    Out* to = reinterpret_cast<Out*>(out.row(row)) + column;
    if constexpr (std::is_same_v<Out, float>) {
      WriteUpTo(count, Clip(v, low, high), to);
    } else {
      WriteLevels(count, hn::Add(NearestWithin(v, low, high), zero), to);
    }
  }
}

template <typename Out, typename Sum>
HWY_INLINE void FinishAs(const OutputStage& stage, const OutputColumns& at,
                         int64_t column, Range rows, const Sum* sums) {
  const int64_t count = at.columns - column;
  if (!stage.residual) {
    FinishColumns<Out, void>(stage, at, column, count, rows, sums);
  } else if (stage.residual == DType::kU8) {
    FinishColumns<Out, uint8_t>(stage, at, column, count, rows, sums);
  } else {
    FinishColumns<Out, float>(stage, at, column, count, rows, sums);
  }
}

// Puts one vector of columns through the output stage.
template <typename Sum>
HWY_NOINLINE void Finish(const OutputStage& stage, const OutputColumns& at,
                         int64_t column, Range rows, Sum* sums) {
  if (at.fixed.data != nullptr)
    ToFixedPointSteps(at.fixed.from(0, column), rows.size(), sums);
  if (stage.dtype == DType::kU8)
    return FinishAs<uint8_t>(stage, at, column, rows, sums);
  if (stage.dtype == DType::kF32)
    return FinishAs<float>(stage, at, column, rows, sums);
  for (int64_t row = rows.begin; row < rows.end; ++row, sums += kSumColumns) {
    auto* to = reinterpret_cast<int32_t*>(at.out.row(row)) + column;
    WriteUpTo(at.columns - column, AsIntegers(Read(sums)), to);
  }
}

#if HWY_TARGET == HWY_NEON

LevelProducts ProductsOfTarget() { return neon::LevelProductsInUse(); }

void ProductLoop(const LevelProduct& p, const OutputStage& stage,
                 const OutputColumns& output) {
  constexpr int64_t kRows = kRowsAtOnce / kTileRows * kTileRows;
  HWY_ALIGN int32_t sums[kRows * kSumColumns];
  const auto count = std::ssize(p.rows);
  for (int64_t first = 0; first < count; first += kRows) {
    const Range rows = {first, std::min(first + kRows, count)};
    neon::SumLevels(p, rows, CeilDiv(output.columns, kLanes),
                    {sums, kSumColumns});
    for (int64_t column = 0; column < output.columns; column += kLanes)
      Finish(stage, output, column, rows, sums + column);
  }
}

#else

constexpr int64_t kStepBytes = kQuad * kLanes;  // Of one vector of columns.
constexpr int64_t kLineBytes = 64;
// Of the next panel. Four tiles then fetch all of it.
constexpr int64_t kFetchedByStep = kLineBytes / 2;
constexpr bool kHasManyRegisters = HWY_TARGET == HWY_AVX3;

// Each lane of `x` holds a quad of u8, and each of `w` a quad of s8.

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

bool UsesVnni() {
  return HWY_TARGET == HWY_AVX3 ? Processor().has_avx512_vnni
                                : Processor().has_avx_vnni;
}

// These are in assembly: Highway has no target with just VNNI added, and GCC
// would reorder the additions until the sums no longer fit the registers.

HWY_INLINE Integers HalfSums(Integers x, Integers w) {
  Integers halves;
  asm("vpmaddubsw %2, %1, %0" : "=v"(halves.raw) : "v"(x.raw), "vm"(w.raw));
  return halves;
}

HWY_INLINE void AddQuads(Integers x, Integers w, Integers& sum) {
  if constexpr (HWY_TARGET == HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(w.raw));
  }
}

HWY_INLINE void AddInHalves(Integers x, Integers w, Integers& halves) {
  asm("vpaddw %1, %0, %0" : "+v"(halves.raw) : "v"(HalfSums(x, w).raw));
}

HWY_INLINE void AddHalves(Integers halves, Integers& sum) {
  asm("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
      : "+v"(sum.raw), "+v"(halves.raw)
      : "vm"(SplatInteger(0x10001).raw));
}

LevelProducts ProductsOfTarget() {
  if (UsesVnni()) return {kLanes, kLevelVectors, Chaining::kAnyTwo, "VNNI"};
  return {kLanes, kLevelVectors, Chaining::kUnsaturated, "packed"};
}

#else

template <int kByte>
HWY_INLINE Integers ProductOfByte(Integers x, Integers w) {
  return hn::Mul(hn::And(hn::ShiftRight<8 * kByte>(x), SplatInteger(255)),
                 hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kByte>(w)));
}

HWY_INLINE void AddQuads(Integers x, Integers w, Integers& sum) {
  sum = hn::Add(sum, hn::Add(ProductOfByte<0>(x, w), ProductOfByte<1>(x, w)));
  sum = hn::Add(sum, hn::Add(ProductOfByte<2>(x, w), ProductOfByte<3>(x, w)));
}

LevelProducts ProductsOfTarget() {
  return {kLanes, kLevelVectors, Chaining::kAnyTwo, "packed"};
}

#endif

HWY_INLINE Integers SplatQuad(const uint8_t* from) {
  int32_t quad;
  std::memcpy(&quad, from, sizeof(quad));
  return SplatInteger(quad);
}

HWY_INLINE Integers ReadWeights(const int8_t* from) {
  return Read(reinterpret_cast<const int32_t*>(from));
}

// Adds one chain's products with one row to `sums`.
template <int kLength, int kVectors, bool kSaturates>
HWY_INLINE void AddChain(const uint8_t* row, const int64_t* offsets,
                         const Integers* w, Integers* sums) {
  if constexpr (!kSaturates) {
    INFERRY_EACH(step, kLength) {
      const Integers x = SplatQuad(row + offsets[step]);
      INFERRY_EACH(v, kVectors) AddQuads(x, w[step * kVectors + v], sums[v]);
    }
  } else {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    Integers halves[kVectors];
    const Integers first = SplatQuad(row + offsets[0]);
    INFERRY_EACH(v, kVectors) halves[v] = HalfSums(first, w[v]);
    INFERRY_EACH(step, kLength - 1) {
      const Integers x = SplatQuad(row + offsets[step + 1]);
      INFERRY_EACH(v, kVectors)
      AddInHalves(x, w[(step + 1) * kVectors + v], halves[v]);
    }
    INFERRY_EACH(v, kVectors) AddHalves(halves[v], sums[v]);
#endif
  }
}

// How far a tile has come through its panel.
struct Cursor {
  const int32_t* quads;
  const int8_t* weights;
  const int8_t* upcoming;
};

// The chains of this length, and then the shorter ones.
template <int kLength, int kRows, int kVectors, bool kSaturates>
HWY_INLINE void AddChains(const LevelProduct& p, const uint8_t* const* rows,
                          Cursor at, Integers* sums) {
  const int32_t* const quad_offsets = p.quad_offsets;
  const int32_t* const end = at.quads + kLength * p.panel.chains[kLength - 1];
  for (; at.quads != end; at.quads += kLength) {
    INFERRY_EACH(line, (kLength + 1) / 2)
    hwy::Prefetch(at.upcoming + line * kLineBytes);
    at.upcoming += kLength * kFetchedByStep;
    int64_t offsets[kLength];
    INFERRY_EACH(step, kLength) offsets[step] = quad_offsets[at.quads[step]];
    Integers w[kLength * kVectors];
    INFERRY_EACH(v, kLength * kVectors)
    w[v] = ReadWeights(at.weights + v * kStepBytes);
    at.weights += kStepBytes * kLength * kVectors;
    INFERRY_EACH(r, kRows) {
      AddChain<kLength, kVectors, kSaturates>(rows[r], offsets, w,
                                              sums + r * kVectors);
    }
  }
  if constexpr (kLength > 1)
    AddChains<kLength - 1, kRows, kVectors, kSaturates>(p, rows, at, sums);
}

template <int kRows, int kVectors, bool kSaturates>
HWY_NOINLINE void MultiplyTile(const LevelProduct& p, int64_t first_row,
                               const int8_t* upcoming, int32_t* out) {
  const uint8_t* rows[kRows];
  INFERRY_EACH(r, kRows) rows[r] = p.rows[first_row + r];
  Integers sums[kRows * kVectors];
  INFERRY_EACH(v, kVectors) {
    const Integers start =
        hn::Mul(Read(p.panel.column_sums + v * kLanes), SplatInteger(-p.zero));
    INFERRY_EACH(r, kRows) sums[r * kVectors + v] = start;
  }
  AddChains<kSaturates ? kLongestChain : 2, kRows, kVectors, kSaturates>(
      p, rows, {p.panel.quads, p.panel.weights, upcoming}, sums);
  INFERRY_EACH(r, kRows) {
    INFERRY_EACH(v, kVectors)
    Write(sums[r * kVectors + v], out + r * kSumColumns + v * kLanes);
  }
}

// Runs the tallest tile that suits `rows`, and returns its height.
template <int kVectors, bool kSaturates>
HWY_INLINE int64_t MultiplyFirstRows(const LevelProduct& p, Range rows,
                                     const int8_t* upcoming, int32_t* out) {
  const int64_t count = rows.size();
  if constexpr (kHasManyRegisters) {
    if (count % kOddLevelTileRows == 0) {
      MultiplyTile<kOddLevelTileRows, kVectors, kSaturates>(p, rows.begin,
                                                            upcoming, out);
      return kOddLevelTileRows;
    }
  }
  if constexpr (kHasManyRegisters || kVectors == 1) {
    if (count >= kLevelTileRows) {
      MultiplyTile<kLevelTileRows, kVectors, kSaturates>(p, rows.begin,
                                                         upcoming, out);
      return kLevelTileRows;
    }
  }
  if (count >= 4) {
    MultiplyTile<4, kVectors, kSaturates>(p, rows.begin, upcoming, out);
    return 4;
  }
  MultiplyTile<1, kVectors, kSaturates>(p, rows.begin, upcoming, out);
  return 1;
}

template <int kVectors, bool kSaturates>
void MultiplyRows(const LevelProduct& p, const OutputStage& stage,
                  const OutputColumns& output) {
  HWY_ALIGN int32_t sums[kRowsAtOnce * kSumColumns];
  const auto count = std::ssize(p.rows);
  const int64_t at_once = count % kOddLevelTileRows == 0
                              ? kTilesAtOnce * kOddLevelTileRows
                              : kRowsAtOnce;
  const int64_t fetched_by_tile = p.panel.steps * kFetchedByStep;
  const std::byte* const touched =
      stage.residual ? output.residual.data : output.out.data;
  const int64_t stride =
      stage.residual ? output.residual.stride : output.out.stride;
  int64_t fetched = 0;
  for (int64_t first = 0; first < count; first += at_once) {
    const Range rows = {first, std::min(first + at_once, count)};
    for (int64_t row = first; row < rows.end; ++row)
      hwy::Prefetch(touched + row * stride);
    for (int64_t row = first; row < rows.end; fetched += fetched_by_tile) {
      const int8_t* upcoming = fetched < std::ssize(p.upcoming)
                                   ? p.upcoming.data() + fetched
                                   : p.panel.weights;
      row += MultiplyFirstRows<kVectors, kSaturates>(
          p, {row, rows.end}, upcoming, sums + (row - first) * kSumColumns);
    }
    INFERRY_EACH(v, kVectors)
    Finish(stage, output, v * kLanes, rows, sums + v * kLanes);
  }
}

void ProductLoop(const LevelProduct& p, const OutputStage& stage,
                 const OutputColumns& output) {
  const bool is_wide = output.columns > kLanes;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (!UsesVnni())
    return (is_wide ? MultiplyRows<2, true> : MultiplyRows<1, true>)(p, stage,
                                                                     output);
#endif
  (is_wide ? MultiplyRows<2, false> : MultiplyRows<1, false>)(p, stage, output);
}

#endif  // HWY_TARGET == HWY_NEON

template <int kRows>
HWY_INLINE void DepthwiseTile(const DepthwiseSums& d, int64_t first_row,
                              int64_t column, float* out) {
  const float* rows[kRows];
  Vector sums[kRows];
  INFERRY_EACH(r, kRows) {
    rows[r] = d.rows[first_row + r];
    sums[r] = hn::Zero(Wide());
  }
  const float* weights = d.weights.data + column;
  for (const int32_t tap : d.tap_offsets) {
    const Vector w = ReadOnce(weights);
    const int64_t offset = column + tap;
    INFERRY_EACH(r, kRows)
    sums[r] = hn::MulAdd(Read(rows[r] + offset), w, sums[r]);
    weights += d.weights.stride;
  }
  INFERRY_EACH(r, kRows) Write(sums[r], out + r * kSumColumns);
}

void DepthwiseLoop(const DepthwiseSums& d, const OutputStage& stage,
                   const OutputColumns& output) {
  HWY_ALIGN float sums[kRowsAtOnce * kSumColumns];
  const auto count = std::ssize(d.rows);
  for (int64_t first = 0; first < count; first += kRowsAtOnce) {
    const Range rows = {first, std::min(first + kRowsAtOnce, count)};
    for (int64_t column = 0; column < output.columns; column += kLanes) {
      int64_t row = first;
      for (; row + kLevelTileRows <= rows.end; row += kLevelTileRows)
        DepthwiseTile<kLevelTileRows>(d, row, column,
                                      sums + (row - first) * kSumColumns);
      for (; row < rows.end; ++row)
        DepthwiseTile<1>(d, row, column, sums + (row - first) * kSumColumns);
      Finish(stage, output, column, rows, sums);
    }
  }
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(ProductsOfTarget);
HWY_EXPORT(ProductLoop);
HWY_EXPORT(DepthwiseLoop);

LevelProducts LevelProductsInUse() {
  return HWY_DYNAMIC_DISPATCH(ProductsOfTarget)();
}

void MultiplyLevels(const LevelProduct& product, const OutputStage& stage,
                    const OutputColumns& output) {
  HWY_DYNAMIC_DISPATCH(ProductLoop)(product, stage, output);
}

void ConvolveDepthwise(const DepthwiseSums& sums, const OutputStage& stage,
                       const OutputColumns& output) {
  HWY_DYNAMIC_DISPATCH(DepthwiseLoop)(sums, stage, output);
}

}  // namespace inferry::cpu::simd
#endif
