// Arithmetic between two operands, and along one axis, in f32 and f64.

#include <algorithm>

#include "engine/backends/cpu/simd/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/arithmetic.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

template <BinaryKind kKind, typename V>
HWY_INLINE V Combine(V a, V b) {
  if constexpr (kKind == BinaryKind::kAdd) return hn::Add(a, b);
  if constexpr (kKind == BinaryKind::kSub) return hn::Sub(a, b);
  if constexpr (kKind == BinaryKind::kMul) return hn::Mul(a, b);
  if constexpr (kKind == BinaryKind::kDiv) return Divide(a, b);
  if constexpr (kKind == BinaryKind::kMin) return Smaller(a, b);
  if constexpr (kKind == BinaryKind::kMax) return Larger(a, b);
}

template <BinaryKind kKind, typename T>
HWY_INLINE T CombineOne(T a, T b) {
  const hn::CappedTag<T, 1> one;
  return hn::GetLane(Combine<kKind>(hn::Set(one, a), hn::Set(one, b)));
}

template <BinaryKind kKind, typename T>
void CombineBlock(const Block& block) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kWidth = kLanesOf<T>;
  const int64_t columns = block.columns;
  const int64_t a_step = block.in[0].column_stride;
  const int64_t b_step = block.in[1].column_stride;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* a = block.in[0].row<T>(row);
    const T* b = block.in[1].row<T>(row);
    T* y = block.out.row<T>(row);
    int64_t i = 0;
    for (; i + kWidth <= columns; i += kWidth) {
      Write(Combine<kKind>(a_step == 0 ? hn::Set(d, *a) : Read(a + i),
                           b_step == 0 ? hn::Set(d, *b) : Read(b + i)),
            y + i);
    }
    for (; i < columns; ++i) {
      y[i] = CombineOne<kKind>(a[i * a_step], b[i * b_step]);
    }
  }
}

template <typename T>
void CombineBlock(BinaryKind kind, const Block& block) {
  switch (kind) {
    case BinaryKind::kAdd:
      return CombineBlock<BinaryKind::kAdd, T>(block);
    case BinaryKind::kSub:
      return CombineBlock<BinaryKind::kSub, T>(block);
    case BinaryKind::kMul:
      return CombineBlock<BinaryKind::kMul, T>(block);
    case BinaryKind::kDiv:
      return CombineBlock<BinaryKind::kDiv, T>(block);
    case BinaryKind::kMin:
      return CombineBlock<BinaryKind::kMin, T>(block);
    default:
      return CombineBlock<BinaryKind::kMax, T>(block);
  }
}

void BinaryLoop(BinaryKind kind, DType dtype, const Block& block) {
  return dtype == DType::kF32 ? CombineBlock<float>(kind, block)
                              : CombineBlock<double>(kind, block);
}

template <typename T>
struct Terms {
  bool along_rows;
  int64_t rows;
  int64_t columns;
  MatrixOf<const T> x;
  T identity;
};

// Takes kVectors of columns at a time from `first`, since each total waits for
// itself. Returns the first that is left.
template <BinaryKind kKind, int kVectors, typename T>
HWY_INLINE int64_t FoldColumns(const Terms<T>& terms, int64_t first, T* y) {
  constexpr int64_t kWidth = kLanesOf<T>;
  for (; first + kVectors * kWidth <= terms.columns;
       first += kVectors * kWidth) {
    VectorOf<T> totals[kVectors];
    INFERRY_EACH(v, kVectors)
    totals[v] = hn::Set(hn::ScalableTag<T>(), terms.identity);
    for (int64_t row = 0; row < terms.rows; ++row) {
      const T* x = terms.x.row(row) + first;
      INFERRY_EACH(v, kVectors)
      totals[v] = Combine<kKind>(totals[v], Read(x + v * kWidth));
    }
    INFERRY_EACH(v, kVectors) Write(totals[v], y + first + v * kWidth);
  }
  return first;
}

template <BinaryKind kKind, typename T>
void Fold(const Terms<T>& terms, T* y) {
  const auto [along_rows, rows, columns, x, identity] = terms;
  const hn::ScalableTag<T> d;
  constexpr int64_t kWidth = kLanesOf<T>;
  if (!along_rows) {
    int64_t i = FoldColumns<kKind, 8>(terms, 0, y);
    i = FoldColumns<kKind, 3>(terms, i, y);
    for (; i < columns; i += kWidth) {
      auto total = hn::Set(d, identity);
      for (int64_t row = 0; row < rows; ++row) {
        total = Combine<kKind>(total, ReadUpTo(columns - i, x.row(row) + i));
      }
      WriteUpTo(columns - i, total, y + i);
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    auto total = hn::Set(d, identity);
    for (int64_t i = 0; i < columns; i += kWidth) {
      total = Combine<kKind>(total,
                             ReadUpTo(columns - i, x.row(row) + i, identity));
    }
    if constexpr (kKind == BinaryKind::kAdd) {
      y[row] = hn::GetLane(hn::SumOfLanes(d, total));
    } else {
      T lanes[kWidth];
      Write(total, lanes);
      T result = identity;
      for (int64_t k = 0; k < std::min(columns, kWidth); ++k) {
        result = CombineOne<kKind>(result, lanes[k]);
      }
      y[row] = result;
    }
  }
}

template <typename T>
void Fold(ReduceKind kind, bool along_rows, int64_t rows, int64_t columns,
          MatrixOf<const T> x, T* y) {
  const Terms<T> terms = {along_rows, rows, columns, x,
                          static_cast<T>(IdentityOf(kind))};
  switch (kind) {
    case ReduceKind::kProduct:
      return Fold<BinaryKind::kMul>(terms, y);
    case ReduceKind::kMin:
      return Fold<BinaryKind::kMin>(terms, y);
    case ReduceKind::kMax:
      return Fold<BinaryKind::kMax>(terms, y);
    default:
      return Fold<BinaryKind::kAdd>(terms, y);
  }
}

void FoldFloats(ReduceKind kind, bool along_rows, int64_t rows, int64_t columns,
                ConstMatrix x, float* y) {
  Fold(kind, along_rows, rows, columns, x, y);
}

void FoldDoubles(ReduceKind kind, bool along_rows, int64_t rows,
                 int64_t columns, MatrixOf<const double> x, double* y) {
  Fold(kind, along_rows, rows, columns, x, y);
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(BinaryLoop);
HWY_EXPORT(FoldFloats);
HWY_EXPORT(FoldDoubles);

void Binary(BinaryKind kind, DType dtype, const Block& block) {
  HWY_DYNAMIC_DISPATCH(BinaryLoop)(kind, dtype, block);
}

void Reduce(ReduceKind kind, bool along_rows, int64_t rows, int64_t columns,
            ConstMatrix x, float* y) {
  HWY_DYNAMIC_DISPATCH(FoldFloats)(kind, along_rows, rows, columns, x, y);
}

void Reduce(ReduceKind kind, bool along_rows, int64_t rows, int64_t columns,
            MatrixOf<const double> x, double* y) {
  HWY_DYNAMIC_DISPATCH(FoldDoubles)(kind, along_rows, rows, columns, x, y);
}

}  // namespace inferry::cpu::simd
#endif
