#include <algorithm>

#include "engine/backends/cpu/simd/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/transpose.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE void Interleave(const uint32_t* a, const uint32_t* b, int64_t count,
                           uint32_t* y) {
  const hn::CappedTag<uint32_t, 8> d;
  constexpr int64_t kWidth = hn::MaxLanes(hn::CappedTag<uint32_t, 8>());
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth)
    hn::StoreInterleaved2(hn::LoadU(d, a + i), hn::LoadU(d, b + i), d,
                          y + 2 * i);
  for (; i < count; ++i) {
    y[2 * i] = a[i];
    y[2 * i + 1] = b[i];
  }
}

HWY_INLINE void TransposeFour(MatrixOf<const uint32_t> x,
                              MatrixOf<uint32_t> y) {
#if HWY_TARGET == HWY_SCALAR
  INFERRY_EACH(r, 4) INFERRY_EACH(c, 4) y.row(c)[r] = x.row(r)[c];
#else
  const hn::Full128<uint32_t> d;
  hn::Vec<decltype(d)> v[4];
  INFERRY_EACH(r, 4) v[r] = hn::LoadU(d, x.row(r));
  const auto even_low = hn::InterleaveLower(d, v[0], v[2]);
  const auto odd_low = hn::InterleaveLower(d, v[1], v[3]);
  const auto even_high = hn::InterleaveUpper(d, v[0], v[2]);
  const auto odd_high = hn::InterleaveUpper(d, v[1], v[3]);
  hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, y.row(0));
  hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, y.row(1));
  hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, y.row(2));
  hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, y.row(3));
#endif
}

void TransposeLoop(const Transposition& job) {
  // So many rows fill a line of the cache on the other side.
  constexpr int64_t kBand = 16;
  auto [count, step, rows, columns, x, y] = job;
  for (; count > 0; --count, x.data += step, y.data += step) {
    if (rows == 2) {
      Interleave(x.row(0), x.row(1), columns, y.data);
      continue;
    }
    for (int64_t band = 0; band < rows; band += kBand) {
      const int64_t end = std::min(band + kBand, rows);
      for (int64_t j = 0; j < columns; j += 4) {
        // The last square overlaps the one before.
        const int64_t c = std::min(j, columns - 4);
        for (int64_t i = band; i < end; i += 4) {
          const int64_t r = std::min(i, rows - 4);
          TransposeFour({x.row(r) + c, x.stride}, {y.row(c) + r, y.stride});
        }
      }
    }
  }
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(TransposeLoop);

void Transpose(const Transposition& job) {
  HWY_DYNAMIC_DISPATCH(TransposeLoop)(job);
}

}  // namespace inferry::cpu::simd
#endif
