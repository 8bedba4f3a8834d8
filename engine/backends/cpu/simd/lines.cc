#include <algorithm>
#include <cmath>

#include "engine/backends/cpu/simd/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/lines.cc"
#include "hwy/foreach_target.h"
#include "engine/backends/cpu/simd/vector-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace inferry::cpu::simd::HWY_NAMESPACE {
namespace {

// Totals are taken in stretches of this many vectors, which keeps the rounding
// error of a long sum small.
constexpr int64_t kStretch = 256;

constexpr int64_t kShortLine = 8;

HWY_INLINE Vector SumOf(Vector v) { return hn::SumOfLanes(Wide(), v); }

// A Line steps through one line a vector at a time, and Columns through kLanes
// lines at once. Both read lanes outside the data as `fill`.
struct Line {
  HWY_INLINE int64_t steps() const { return CeilDiv(length, kLanes); }
  HWY_INLINE Vector Get(const float* x, int64_t i, float fill) const {
    return ReadUpTo(length - i * kLanes, x + i * kLanes, fill);
  }
  HWY_INLINE void Put(Vector v, float* y, int64_t i) const {
    WriteUpTo(length - i * kLanes, v, y + i * kLanes);
  }
  static HWY_INLINE Vector Sum(Vector v) { return SumOf(v); }
  static HWY_INLINE Vector Max(Vector v) { return hn::MaxOfLanes(Wide(), v); }

  int64_t length;
};

struct Columns {
  HWY_INLINE int64_t steps() const { return length; }
  HWY_INLINE Vector Get(const float* x, int64_t i, float fill) const {
    return ReadUpTo(count, x + i * step, fill);
  }
  HWY_INLINE void Put(Vector v, float* y, int64_t i) const {
    WriteUpTo(count, v, y + i * step);
  }
  static HWY_INLINE Vector Sum(Vector v) { return v; }
  static HWY_INLINE Vector Max(Vector v) { return v; }

  int64_t count;
  int64_t length;
  int64_t step;
};

// Max may lose a NaN, but the sum does not.
template <typename Walk>
HWY_INLINE void SoftmaxOf(bool log, Walk walk, const float* x, float* y) {
  const int64_t steps = walk.steps();
  Vector largest = Splat(-kInfinity);
  for (int64_t i = 0; i < steps; ++i)
    largest = hn::Max(largest, walk.Get(x, i, -kInfinity));
  largest = Walk::Max(largest);
  Vector sum = Splat(0);
  // For a logarithm the largest terms, each 1, are counted apart: they would
  // swallow the small ones, which are all of a result near 0.
  Vector ones = Splat(0);
  for (int64_t i = 0; i < steps;) {
    Vector part = Splat(0);
    for (const int64_t end = std::min(steps, i + kStretch); i < end; ++i) {
      const Vector shifted = hn::Sub(walk.Get(x, i, -kInfinity), largest);
      Vector e = Exponential(shifted);
      if (log) {
        const auto is_largest = hn::Eq(shifted, Splat(0));
        ones = hn::Add(ones, hn::IfThenElseZero(is_largest, Splat(1)));
        e = hn::IfThenZeroElse(is_largest, e);
      } else {
        walk.Put(e, y, i);
      }
      part = hn::Add(part, e);
    }
    sum = hn::Add(sum, part);
  }
  sum = Walk::Sum(sum);
  if (log) {
    float lanes[kLanes];
    Write(hn::Add(sum, hn::Sub(Walk::Sum(ones), Splat(1))), lanes);
    for (float& lane : lanes) lane = std::log1p(lane);
    for (int64_t i = 0; i < steps; ++i)
      walk.Put(hn::Sub(hn::Sub(walk.Get(x, i, 0), largest), Read(lanes)), y, i);
  } else {
    const Vector scale = Divide(Splat(1), sum);
    for (int64_t i = 0; i < steps; ++i)
      walk.Put(hn::Mul(walk.Get(y, i, 0), scale), y, i);
  }
}

// Enough vectors to hide the latency of each.
constexpr int kAtOnce = 4;

// Folds a line, lane by lane. add(totals, values, at) takes arrays of kAtOnce
// vectors or of one, which start at element `at`. `join` merges two totals.
template <typename Add, typename Join>
HWY_INLINE Vector FoldLine(const float* x, int64_t length, float fill,
                           Vector start, const Add& add, const Join& join) {
  Vector total = start;
  int64_t at = 0;
  while (at + kAtOnce * kLanes <= length) {
    Vector parts[kAtOnce] = {start, start, start, start};
    const int64_t end = std::min(length, at + kAtOnce * kStretch * kLanes);
    for (; at + kAtOnce * kLanes <= end; at += kAtOnce * kLanes) {
      Vector values[kAtOnce];
      INFERRY_EACH(k, kAtOnce) values[k] = Read(x + at + k * kLanes);
      add(parts, values, at);
    }
    total =
        join(total, join(join(parts[0], parts[1]), join(parts[2], parts[3])));
  }
  Vector rest[] = {start};
  for (; at < length; at += kLanes) {
    Vector values[] = {ReadUpTo(length - at, x + at, fill)};
    add(rest, values, at);
  }
  return join(total, rest[0]);
}

// The sum of change(values, at), which changes an array of them in place.
template <typename Change>
HWY_INLINE Vector SumOfLine(const float* x, int64_t length, float fill,
                            const Change& change) {
  return SumOf(FoldLine(
      x, length, fill, Splat(0),
      [&]<int kCount>(Vector(&totals)[kCount], Vector(&values)[kCount],
                      int64_t at) INFERRY_INLINE {
        change(values, at);
        INFERRY_EACH(k, kCount) totals[k] = hn::Add(totals[k], values[k]);
      },
      [](Vector a, Vector b) INFERRY_INLINE { return hn::Add(a, b); }));
}

// It may lose a NaN.
HWY_INLINE Vector LargestOfLine(const float* x, int64_t length) {
  return Line::Max(FoldLine(
      x, length, -kInfinity, Splat(-kInfinity),
      []<int kCount>(Vector(&totals)[kCount], Vector(&values)[kCount], int64_t)
          INFERRY_INLINE {
            INFERRY_EACH(k, kCount) totals[k] = hn::Max(totals[k], values[k]);
          },
      [](Vector a, Vector b) INFERRY_INLINE { return hn::Max(a, b); }));
}

// Writes exp(x - largest), and returns its sum.
HWY_INLINE Vector ExponentialsOfLine(const float* x, int64_t length,
                                     Vector largest, float* y) {
  return SumOfLine(
      x, length, -kInfinity,
      [&]<int kCount>(Vector(&values)[kCount], int64_t at) INFERRY_INLINE {
        Vector near[kCount];
        Vector scale[kCount];
        INFERRY_EACH(k, kCount) {
          values[k] = AtLeast(hn::Sub(values[k], largest), Splat(-88));
        }
        Powers<Base::kE>(values, near, scale);
        INFERRY_EACH(k, kCount) {
          values[k] = hn::Mul(near[k], scale[k]);
          WriteUpTo(kCount > 1 ? kLanes : length - at, values[k],
                    y + at + k * kLanes);
        }
      });
}

// Each pass over a line waits for the one before, so short lines take their
// passes together.
constexpr int64_t kLinesAtOnce = 8;

int64_t LinesAtOnce(int64_t length) { return length <= 512 ? kLinesAtOnce : 1; }

void SoftmaxOfLines(const Lines& lines, const float* x, float* y) {
  const int64_t length = lines.length;
  const int64_t most = LinesAtOnce(length);
  for (int64_t left = lines.count; left > 0; left -= most) {
    const int64_t count = std::min(left, most);
    Vector of_line[kLinesAtOnce];
    for (int64_t i = 0; i < count; ++i)
      of_line[i] = LargestOfLine(x + i * length, length);
    for (int64_t i = 0; i < count; ++i, x += length) {
      of_line[i] = Divide(
          Splat(1), ExponentialsOfLine(x, length, of_line[i], y + i * length));
    }
    for (int64_t i = 0; i < count; ++i, y += length) {
      const Vector scale = of_line[i];
      int64_t at = 0;
      for (; at + kLanes <= length; at += kLanes)
        Write(hn::Mul(Read(y + at), scale), y + at);
      for (; at < length; ++at) y[at] *= hn::GetLane(scale);
    }
  }
}

// Turned into columns, as a detector's few classes would leave most lanes idle.
void SoftmaxOfShortLines(bool log, const Lines& lines, const float* x,
                         float* y) {
  float turned[kShortLine * kLanes] = {};
  for (int64_t first = 0; first < lines.count; first += kLanes) {
    const int64_t count = std::min(kLanes, lines.count - first);
    for (int64_t k = 0; k < lines.length; ++k) {
      for (int64_t i = 0; i < count; ++i) {
        turned[k * kLanes + i] = x[(first + i) * lines.length + k];
      }
    }
    SoftmaxOf(log, Columns{kLanes, lines.length, kLanes}, turned, turned);
    for (int64_t k = 0; k < lines.length; ++k) {
      for (int64_t i = 0; i < count; ++i) {
        y[(first + i) * lines.length + k] = turned[k * kLanes + i];
      }
    }
  }
}

void SoftmaxLoop(bool log, const Lines& lines, const float* x, float* y) {
  const auto [count, length, step] = lines;
  if (step == 1 && length <= kShortLine) {
    SoftmaxOfShortLines(log, lines, x, y);
  } else if (step == 1 && !log) {
    SoftmaxOfLines(lines, x, y);
  } else if (step == 1) {
    for (int64_t i = 0; i < count; ++i)
      SoftmaxOf(log, Line{length}, x + i * length, y + i * length);
  } else {
    for (int64_t i = 0; i < count; i += kLanes)
      SoftmaxOf(log, Columns{count - i, length, step}, x + i, y + i);
  }
}

void LayerNormLoop(float epsilon, const Lines& lines, const float* x,
                   const float* scale, const float* shift, float* y) {
  const int64_t length = lines.length;
  const int64_t most = LinesAtOnce(length);
  for (int64_t left = lines.count; left > 0; left -= most) {
    const int64_t count = std::min(left, most);
    Vector means[kLinesAtOnce];
    Vector factors[kLinesAtOnce];
    for (int64_t i = 0; i < count; ++i) {
      means[i] = Divide(SumOfLine(x + i * length, length, 0,
                                  [](auto&, int64_t) INFERRY_INLINE {}),
                        Splat(length));
    }
    for (int64_t i = 0; i < count; ++i) {
      const Vector mean = means[i];
      const Vector squares = SumOfLine(
          x + i * length, length, hn::GetLane(mean),
          [&]<int kCount>(Vector(&values)[kCount], int64_t) INFERRY_INLINE {
            INFERRY_EACH(k, kCount) {
              const Vector centred = hn::Sub(values[k], mean);
              values[k] = hn::Mul(centred, centred);
            }
          });
      const Vector variance = Divide(squares, Splat(length));
      factors[i] =
          Divide(Splat(1), hn::Sqrt(hn::Add(variance, Splat(epsilon))));
    }
    for (int64_t i = 0; i < count; ++i, x += length, y += length) {
      const Vector mean = means[i];
      const Vector factor = factors[i];
      const auto put = [&](int64_t at, int64_t lanes) INFERRY_INLINE {
        const Vector normal =
            hn::Mul(hn::Sub(ReadUpTo(lanes, x + at), mean), factor);
        WriteUpTo(lanes,
                  hn::MulAdd(normal, ReadUpTo(lanes, scale + at),
                             ReadUpTo(lanes, shift + at)),
                  y + at);
      };
      int64_t at = 0;
      for (; at + kLanes <= length; at += kLanes) put(at, kLanes);
      if (at < length) put(at, length - at);
    }
  }
}

void WeightedSumLoop(std::span<const Term> terms, const float* x, float* y,
                     int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector sum = Splat(0);
    for (const Term& term : terms) {
      sum = hn::MulAdd(Splat(term.weight),
                       ReadUpTo(count - i, x + term.offset + i), sum);
    }
    WriteUpTo(count - i, sum, y + i);
  }
}

void WeightedSumsLoop(const Ragged<Term>& lists, int64_t first, int64_t end,
                      const float* x, float* y, int64_t count) {
  // A whole vector may spill into what later lists write.
  const int64_t spilling =
      count < kLanes ? end - CeilDiv(kLanes, count) : first;
  for (; first < spilling; ++first) {
    Vector sum = Splat(0);
    for (const Term& term : lists[first])
      sum =
          hn::MulAdd(Splat(term.weight), ReadUpTo(count, x + term.offset), sum);
    Write(sum, y + first * count);
  }
  for (; first < end; ++first)
    WeightedSumLoop(lists[first], x, y + first * count, count);
}

}  // namespace
}  // namespace inferry::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferry::cpu::simd {

HWY_EXPORT(SoftmaxLoop);
HWY_EXPORT(LayerNormLoop);
HWY_EXPORT(WeightedSumLoop);
HWY_EXPORT(WeightedSumsLoop);

void Softmax(bool log, const Lines& lines, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(SoftmaxLoop)(log, lines, x, y);
}

void LayerNorm(float epsilon, const Lines& lines, const float* x,
               const float* scale, const float* shift, float* y) {
  HWY_DYNAMIC_DISPATCH(LayerNormLoop)(epsilon, lines, x, scale, shift, y);
}

void WeightedSum(std::span<const Term> terms, const float* x, float* y,
                 int64_t count) {
  HWY_DYNAMIC_DISPATCH(WeightedSumLoop)(terms, x, y, count);
}

void WeightedSums(const Ragged<Term>& lists, int64_t first, int64_t end,
                  const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(WeightedSumsLoop)(lists, first, end, x, y, count);
}

}  // namespace inferry::cpu::simd
#endif
