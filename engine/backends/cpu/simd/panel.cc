#include <algorithm>

#include "engine/backends/cpu/simd/products.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/panel.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

// A tile's sums take three quarters of the registers.
constexpr int kPanelVectors =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int64_t kLineFloats = 16;

#define INFERRY_EACH_SUM INFERRY_EACH(r, kRows) INFERRY_EACH(v, kVectors)

template <int kRows, int kVectors>
HWY_INLINE void ClampAll(const Clamp& clamp, Vector (&sums)[kRows][kVectors]) {
  if (!clamp.applies) return;
  const Vector low = Splat(clamp.low);
  const Vector high = Splat(clamp.high);
  INFERRY_EACH_SUM sums[r][v] = Clip(sums[r][v], low, high);
}

// Spreads the fetching of the next weights over the steps of a product.
struct Fetcher {
  const float* next;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_INLINE void Accumulate(const float* (&left)[kRows], int64_t at,
                           const float* right, Fetcher& fetcher,
                           Vector (&sums)[kRows][kVectors]) {
  // Narrower tiles have no loads to spare, and their weights are few.
  if constexpr (2 * kVectors > kPanelVectors) {
    __builtin_prefetch(fetcher.next, 0, 2);
    fetcher.next += fetcher.step;
    INFERRY_EACH(line, kVectors * kLanes / kLineFloats) {
      __builtin_prefetch(right + 8 * kVectors * kLanes + line * kLineFloats);
    }
  }
  Vector weights[kVectors];
  INFERRY_EACH(v, kVectors) weights[v] = Read(right + v * kLanes);
  INFERRY_EACH(r, kRows) {
    const Vector x = Splat(left[r][at]);
    INFERRY_EACH(v, kVectors)
    sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const PanelProduct& p, int64_t row,
                             Fetcher& fetcher) {
  Vector sums[kRows][kVectors];
  if (p.start.data == nullptr) {
    INFERRY_EACH_SUM sums[r][v] = Splat(0);
  } else {
    INFERRY_EACH_SUM sums[r][v] = Read(p.start.row(row + r) + v * kLanes);
  }
  const float* left[kRows];
  const float* right = p.right.data;
  const int64_t right_stride = p.right.stride;
  const int64_t depth = p.depth;
  if (const int32_t* offsets = p.depth_offsets; offsets == nullptr) {
    INFERRY_EACH(r, kRows) left[r] = p.left.row(row + r);
    for (int64_t k = 0; k < depth; ++k, right += right_stride) {
      Accumulate(left, k, right, fetcher, sums);
    }
  } else {
    INFERRY_EACH(r, kRows) left[r] = p.left.data + p.row_offsets[row + r];
    for (int64_t k = 0; k < depth; ++k, right += right_stride) {
      Accumulate(left, offsets[k], right, fetcher, sums);
    }
  }

  // Only the last vector may be partial.
  const int64_t rest = p.columns - (kVectors - 1) * kLanes;
  ClampAll(p.first, sums);
  if (p.residual.data != nullptr) {
    INFERRY_EACH_SUM {
      sums[r][v] =
          hn::Add(sums[r][v], ReadUpTo(v + 1 < kVectors ? kLanes : rest,
                                       p.residual.row(row + r) + v * kLanes));
    }
    ClampAll(p.last, sums);
  }
  const Matrix out = {p.out.row(row), p.out.stride};
  if (rest == kLanes) {
    INFERRY_EACH_SUM Write(sums[r][v], out.row(r) + v * kLanes);
    return;
  }
  INFERRY_EACH_SUM {
    WriteUpTo(v + 1 < kVectors ? kLanes : rest, sums[r][v],
              out.row(r) + v * kLanes);
  }
}

#undef INFERRY_EACH_SUM

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& p, int64_t row,
                                int64_t count, Fetcher& shared) {
  Fetcher fetcher = shared;
  for (; count > 0; --count, row += kRows) {
    MultiplyTile<kRows, kVectors>(p, row, fetcher);
  }
  shared = fetcher;
}

template <int kVectors>
void MultiplyRows(const PanelProduct& p) {
  using Loop = void (*)(const PanelProduct&, int64_t, int64_t, Fetcher&);
  static constexpr Loop kLoops[kTileRows] = {
      MultiplyTiles<1, kVectors>, MultiplyTiles<2, kVectors>,
      MultiplyTiles<3, kVectors>, MultiplyTiles<4, kVectors>,
      MultiplyTiles<5, kVectors>, MultiplyTiles<6, kVectors>};
  const int64_t tiles = CeilDiv(p.rows, kTileRows);
  if (tiles == 0) return;
  Fetcher fetcher = {p.right.data, 0};
  if (p.upcoming != nullptr) {
    // The processor fetches the other line of a pair by itself.
    const auto share = static_cast<uint32_t>(p.right.stride + tiles - 1) /
                       static_cast<uint32_t>(tiles);
    fetcher = {p.upcoming, std::min<int64_t>(share, 2 * kLineFloats)};
  }
  // Several tiles lose a row each, since a short one would wait on its own
  // sums.
  int64_t height = kTileRows;
  while (tiles * (height - 1) >= p.rows) --height;
  const int64_t short_tiles = tiles * height - p.rows;
  kLoops[height - 1](p, 0, tiles - short_tiles, fetcher);
  if (short_tiles > 0) {
    kLoops[height - 2](p, (tiles - short_tiles) * height, short_tiles, fetcher);
  }
}

void PanelLoop(const PanelProduct& p) {
  const int64_t vectors = CeilDiv(p.columns, kLanes);
  if (vectors == 1) return MultiplyRows<1>(p);
  if (vectors == 2) return MultiplyRows<2>(p);
  if constexpr (kPanelVectors == 4) {
    return vectors == 3 ? MultiplyRows<3>(p) : MultiplyRows<4>(p);
  }
}

Registers RegistersOfTarget() { return {kLanes, kLanes * kPanelVectors}; }

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(PanelLoop);
HWY_EXPORT(RegistersOfTarget);

void MultiplyPanel(const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(PanelLoop)(product);
}

Registers RegistersInUse() { return HWY_DYNAMIC_DISPATCH(RegistersOfTarget)(); }

}  // namespace inferry::cpu::simd
#endif
