#include <algorithm>
#include <array>
#include <utility>

#include "engine/backends/cpu/neon/tile.h"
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

// Narrow tiles are taller, to have enough sums to hide the latency of each.
constexpr int TallestTile(int vectors) {
  return vectors < kPanelVectors ? 8 : kTileRows;
}

#define INFERRY_EACH_SUM INFERRY_EACH(r, kRows) INFERRY_EACH(v, kVectors)

// The processor fetches the other line of a pair by itself.
constexpr int64_t kFetchedFloats = 2 * kLineFloats;

// Spreads the fetching of the next weights over the steps of a product.
struct Fetcher {
  const float* next;
  int64_t step;
  // How many more tiles fetch. Past the weights may lie unmapped memory, where
  // each fetch walks the page tables.
  int64_t tiles;
};

// The sums of kRows rows of one panel, held in registers.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE explicit Tile(ConstMatrix start) {
    if (start.data == nullptr) {
      INFERRY_EACH_SUM sums_[r][v] = Splat(0);
    } else if (start.stride == 0) {
      INFERRY_EACH_SUM sums_[r][v] = Read(start.data + v * kLanes);
    } else {
      INFERRY_EACH_SUM sums_[r][v] = Read(start.row(r) + v * kLanes);
    }
  }

  HWY_INLINE void Accumulate(const PanelProduct& p, int64_t row,
                             Fetcher& fetcher) {
    const int32_t* offsets = p.scatter.depth_offsets;
    const int64_t depth = p.depth;
    right_ = p.right;
    // With few tiles, the next weights need a fetch in every step.
    const bool unrolls =
        kIsTall && (!kFetches || kUnrolled * fetcher.step <= kFetchedFloats);
    int64_t k = 0;
    if (offsets == nullptr) {
      INFERRY_EACH(r, kRows) left_[r] = p.left.row(row + r);
      for (; unrolls && k + kUnrolled <= depth; k += kUnrolled) {
        Steps<kUnrolled>(k, fetcher);
      }
      for (; k < depth; ++k) Steps<1>(k, fetcher);
      return;
    }
    const int32_t* rows = p.scatter.row_offsets + row;
    INFERRY_EACH(r, kRows) left_[r] = p.left.data + rows[r];
    const int64_t run = unrolls ? p.scatter.run : 1;
    if (run % kUnrolled == 0) {
      for (; k < depth; k += kUnrolled) Steps<kUnrolled>(offsets[k], fetcher);
    } else if (kVectors == 1 && run % 6 == 0) {
      for (; k < depth; k += 6) Steps<6>(offsets[k], fetcher);
    } else if (kVectors <= 2 && run % 3 == 0) {
      for (; k < depth; k += 3) Steps<3>(offsets[k], fetcher);
    } else {
      for (; k < depth; ++k) Steps<1>(offsets[k], fetcher);
    }
  }

  HWY_INLINE void Apply(const Ramp& ramp) {
    WithRamp(ramp, [&](const auto& f) INFERRY_INLINE {
      INFERRY_EACH_SUM sums_[r][v] = f(sums_[r][v], v * kLanes);
    });
  }

  HWY_INLINE void Apply(const Clamp& clamp) {
    if (!clamp.applies) return;
    const Vector low = Splat(clamp.low);
    INFERRY_EACH_SUM sums_[r][v] = AtLeast(sums_[r][v], low);
    if (clamp.high == kInfinity) return;
    const Vector high = Splat(clamp.high);
    INFERRY_EACH_SUM sums_[r][v] = AtMost(sums_[r][v], high);
  }

  // The last vector has `rest` columns.
  HWY_INLINE void Add(ConstMatrix residual, int64_t rest) {
    INFERRY_EACH_SUM {
      sums_[r][v] =
          hn::Add(sums_[r][v], ReadUpTo(v + 1 < kVectors ? kLanes : rest,
                                        residual.row(r) + v * kLanes));
    }
  }

  HWY_INLINE void Store(Matrix out, int64_t rest) const {
    INFERRY_EACH_SUM {
      WriteUpTo(v + 1 < kVectors ? kLanes : rest, sums_[r][v],
                out.row(r) + v * kLanes);
    }
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;
  // Short tiles do little of the work, and are not unrolled.
  static constexpr bool kIsTall = kRows + 1 >= TallestTile(kVectors);
  // Every instruction saved counts where another thread shares the core.
  static constexpr int kUnrolled = HWY_TARGET == HWY_NEON ? 4 : 8 / kVectors;
  // Narrower tiles have no loads to spare, and their weights are few.
  static constexpr bool kFetches = 2 * kVectors > kPanelVectors;

  // Takes kCount steps of the depth, whose left operands lie together.
  template <int kCount>
  HWY_INLINE void Steps(int64_t at, Fetcher& fetcher) {
    if constexpr (kFetches) {
      __builtin_prefetch(fetcher.next, 0, 2);
      fetcher.next += kCount * fetcher.step;
    }
#if HWY_TARGET == HWY_NEON
    // A multiply-add takes its factor from any lane, so nothing is spread.
    constexpr bool kIsWhole = kCount == kLanes;
    neon::Register x[kRows];
    INFERRY_EACH(k, kCount) {
      INFERRY_EACH(r, kRows) {
        if (!kIsWhole) x[r] = neon::LoadLane(left_[r] + at + k);
        if (kIsWhole && k == 0) x[r] = neon::Load(left_[r] + at);
      }
      INFERRY_EACH(v, kVectors) {
        const neon::Register weights = neon::Load(right_ + v * kLanes);
        INFERRY_EACH(r, kRows)
        neon::AddLaneProduct(x[r], kIsWhole ? k : 0, weights, sums_[r][v].raw);
      }
      right_ += kWidth;
    }
#else
    // The empty statements keep the compiler from undoing these two choices.
    if constexpr (kVectors == 1 && kCount > 1) {
      // Each multiply-add reads memory here, which with an index in the address
      // is two instructions on x86. So the rows move instead.
      const int64_t move = at - std::exchange(moved_, at);
      INFERRY_EACH(r, kRows) {
        left_[r] += move;
        asm("" : "+r"(left_[r]));
      }
      at = 0;
    } else {
      at -= moved_;
      asm("" : "+r"(at));
    }
    INFERRY_EACH(k, kCount) {
      Vector weights[kVectors];
      INFERRY_EACH(v, kVectors) weights[v] = Read(right_ + v * kLanes);
      INFERRY_EACH(r, kRows) {
        const Vector x = Splat((left_[r] + at)[k]);
        if constexpr (kVectors == 1) {
          // AVX-512 reads and spreads `x` in the same instruction.
          sums_[r][0] = hn::MulAdd(x, weights[0], sums_[r][0]);
        } else {
          INFERRY_EACH(v, kVectors) AddProduct(x, weights[v], sums_[r][v]);
        }
      }
      right_ += kWidth;
    }
#endif
  }

  Vector sums_[kRows][kVectors];
  const float* left_[kRows];
  int64_t moved_ = 0;  // How far along the depth `left_` is.
  const float* right_;
};

#undef INFERRY_EACH_SUM

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& p, int64_t row,
                                int64_t count, Fetcher& shared) {
  Fetcher fetcher = shared;
  const int64_t rest = p.columns - (kVectors - 1) * kLanes;
  for (; count > 0; --count, row += kRows) {
    Tile<kRows, kVectors> tile(p.start.from(row, 0));
    tile.Accumulate(p, row, fetcher);
    if (--fetcher.tiles == 0) fetcher = {p.right, 0, 0};
    tile.Apply(p.first);
    if (p.residual.data != nullptr)
      tile.Add({p.residual.row(row), p.residual.stride}, rest);
    tile.Apply(p.last);
    const Matrix out = {p.out.row(row), p.out.stride};
    if (rest == kLanes) {
      tile.Store(out, kLanes);
    } else {
      tile.Store(out, rest);
    }
  }
  shared = fetcher;
}

template <int kVectors, int... kLess>
constexpr auto LoopsByHeight(std::integer_sequence<int, kLess...> /*heights*/) {
  return std::array{MultiplyTiles<kLess + 1, kVectors>...};
}

template <int kVectors>
void MultiplyRows(const PanelProduct& p) {
  constexpr int kTallest = TallestTile(kVectors);
  static constexpr auto kLoops =
      LoopsByHeight<kVectors>(std::make_integer_sequence<int, kTallest>());
  const int64_t tiles = CeilDiv(p.rows, kTallest);
  if (tiles == 0) return;
  Fetcher fetcher = {p.right, 0, 0};
  if (p.upcoming != nullptr) {
    const auto share = static_cast<uint32_t>(kVectors * kLanes + tiles - 1) /
                       static_cast<uint32_t>(tiles);
    fetcher = {p.upcoming, std::min<int64_t>(share, kFetchedFloats),
               kVectors * kLanes};
  }
  // Several tiles lose a row each, since a short one would wait on its own
  // sums.
  int64_t height = kTallest;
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
