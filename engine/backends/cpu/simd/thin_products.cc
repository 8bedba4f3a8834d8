// Products that would leave a panel's tile mostly idle: of one row, or to a few
// columns.

#include "engine/backends/cpu/simd/products.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/thin_products.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

void RowLoop(const RowProduct& p) {
  constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
  const int64_t panel_size = p.depth * kPanelColumns;
  const float* right = p.right;
  Vector sums[kRowVectors];
  INFERRY_EACH(v, kRowVectors) sums[v] = Read(p.start + v * kLanes);
  for (int64_t k = 0; k < p.depth; ++k, right += kPanelColumns) {
    const Vector x = Splat(p.left[k]);
    INFERRY_EACH(v, kRowVectors) {
      const float* panel = right + v / kPanelVectors * panel_size;
      sums[v] =
          hn::MulAdd(x, Read(panel + v % kPanelVectors * kLanes), sums[v]);
    }
  }
  INFERRY_EACH(v, kRowVectors) Write(sums[v], p.out + v * kLanes);
}

constexpr int kDotRows = 8;

template <int kRows>
HWY_INLINE void DotsOfRows(const DotProducts& p, int64_t row) {
  const bool is_scattered = p.scatter.depth_offsets != nullptr;
  const int64_t run = is_scattered ? p.scatter.run : p.depth;
  const float* left[kRows];
  INFERRY_EACH(r, kRows) {
    left[r] = is_scattered ? p.left.data + p.scatter.row_offsets[row + r]
                           : p.left.row(row + r);
  }
  for (int64_t column = 0; column < p.columns; ++column) {
    Vector sums[kRows];
    INFERRY_EACH(r, kRows) sums[r] = Splat(0);
    for (int64_t first = 0; first < p.depth; first += run) {
      const float* right = p.right + column * p.depth + first;
      int64_t at = is_scattered ? p.scatter.depth_offsets[first] : 0;
      const auto add = [&](int64_t count) HWY_ATTR {
        const Vector weights = ReadUpTo(count, right);
        INFERRY_EACH(r, kRows) {
          sums[r] = hn::MulAdd(ReadUpTo(count, left[r] + at), weights, sums[r]);
        }
      };
      int64_t rest = run;
      for (; rest >= kLanes; rest -= kLanes, at += kLanes, right += kLanes)
        add(kLanes);
      if (rest > 0) add(rest);
    }
    INFERRY_EACH(r, kRows) {
      p.out.row(row + r)[column] =
          p.start[column] + hn::GetLane(hn::SumOfLanes(Wide(), sums[r]));
    }
  }
}

void DotsLoop(const DotProducts& p) {
  int64_t row = 0;
  for (; row + kDotRows <= p.rows; row += kDotRows)
    DotsOfRows<kDotRows>(p, row);
  for (; row < p.rows; ++row) DotsOfRows<1>(p, row);
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(RowLoop);
HWY_EXPORT(DotsLoop);

void MultiplyRow(const RowProduct& product) {
  HWY_DYNAMIC_DISPATCH(RowLoop)(product);
}

void MultiplyDots(const DotProducts& products) {
  HWY_DYNAMIC_DISPATCH(DotsLoop)(products);
}

}  // namespace inferry::cpu::simd
#endif
