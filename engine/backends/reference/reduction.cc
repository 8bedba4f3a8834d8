#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <span>

#include "engine/backends/partial_sort.h"
#include "engine/backends/reference/arithmetic.h"
#include "engine/backends/reference/lines.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

// What reducing no elements gives.
template <typename T>
T Identity(ReduceKind kind, DType dtype) {
  if (kind == ReduceKind::kProduct) return 1;
  if (kind != ReduceKind::kMin && kind != ReduceKind::kMax) return 0;
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return kind == ReduceKind::kMin ? Limits::infinity() : -Limits::infinity();
  } else {
    const size_t unused_bits = 8 * (sizeof(T) - SizeOf(dtype));
    return (kind == ReduceKind::kMin ? Limits::max() : Limits::min()) >>
           unused_bits;
  }
}

// `order` is as long as the line, and starts with the indices of its best.
template <typename T>
absl::Status RankLine(const op::TopK& op, const std::vector<T>& line,
                      std::span<int64_t> order, Pacer& pacer) {
  RETURN_IF_ERROR(
      pacer.ForEach(std::ssize(order), 1, [&](int64_t i) { order[i] = i; }));
  const auto is_better = [&](int64_t a, int64_t b) {
    if (SortsBefore(line[a], line[b])) return !op.largest;
    return SortsBefore(line[b], line[a]) ? op.largest : a < b;
  };
  return PartialSort(order, op.k.value(), is_better, pacer);
}

// For an operation that keeps the shape.
template <typename T, typename Transform>
absl::Status MapInto(In in, Out out, int axis, const Transform& transform) {
  const Shape& shape = in[0].shape();
  ASSIGN_OR_RETURN(std::vector<T> values, Load<T>(in[0]));
  ASSIGN_OR_RETURN(values,
                   MapLines<T>(values, shape, axis, shape[axis], transform));
  return Save(values, out[0]);
}

using Line = std::vector<double>;

// As std::accumulate.
template <typename Add>
absl::StatusOr<double> Accumulate(const Line& line, double total, Pacer& pacer,
                                  const Add& add) {
  RETURN_IF_ERROR(pacer.ForRanges(
      std::ssize(line), 2 * kMoveWork, [&](int64_t begin, int64_t end) {
        total = std::accumulate(line.begin() + begin, line.begin() + end, total,
                                add);
      }));
  return total;
}

}  // namespace

absl::Status Run(const op::Reduce& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<T> values, Load<T>(in[0]));
    ASSIGN_OR_RETURN(
        std::vector<T> totals,
        Filled<T>(out[0].size(), Identity<T>(op.kind, in[0].dtype())));
    Walk target = Walk::Broadcasting(out[0].shape(), in[0].shape());
    Pacer pacer;
    RETURN_IF_ERROR(
        pacer.ForEach(std::ssize(values), kElementWork, [&](int64_t i) {
          T& total = totals[target.Next()];
          total = Combine(op.kind, total, values[i]);
        }));
    if (op.kind == ReduceKind::kMean) {
      const int64_t count = in[0].size() / out[0].size();
      if (std::is_integral_v<T> && count == 0)
        return Invalid("no integers to take the mean of");
      RETURN_IF_ERROR(pacer.ForEach(
          std::ssize(totals), kMoveWork,
          [&](int64_t i) { totals[i] /= static_cast<T>(count); }));
    }
    return Save(totals, out[0]);
  });
}

absl::Status Run(const op::CumulativeSum& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    const auto accumulate = [](const std::vector<T>& line, std::vector<T>& sums,
                               Pacer& pacer) {
      sums[0] = line[0];
      return pacer.ForRanges(std::ssize(line) - 1, kMoveWork,
                             [&](int64_t begin, int64_t end) {
                               T sum = sums[begin];
                               for (int64_t i = begin + 1; i <= end; ++i)
                                 sums[i] = sum = Plus(sum, line[i]);
                             });
    };
    return MapInto<T>(in, out, op.axis, accumulate);
  });
}

absl::Status Run(const op::TopK& op, In in, Out out) {
  const auto find_indices = [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<T> values, Load<T>(in[0]));
    ASSIGN_OR_RETURN(std::vector<int64_t> order,
                     Filled<int64_t>(in[0].shape()[op.axis]));
    const auto rank = [&](const std::vector<T>& line,
                          std::vector<int64_t>& best, Pacer& pacer) {
      RETURN_IF_ERROR(RankLine(op, line, order, pacer));
      return pacer.ForEach(std::ssize(best), 1,
                           [&](int64_t i) { best[i] = order[i]; });
    };
    ASSIGN_OR_RETURN(
        const std::vector<int64_t> indices,
        MapLines<int64_t>(values, in[0].shape(), op.axis, op.k.value(), rank));
    return Save(indices, out[1]);
  };
  RETURN_IF_ERROR(WithWideType(in[0].dtype(), find_indices));
  return Run(op::GatherElements{op.axis}, std::vector{in[0], out[1]}, out);
}

absl::Status Run(const op::Softmax& op, In in, Out out) {
  const auto softmax = [&](const Line& x, Line& y,
                           Pacer& pacer) -> absl::Status {
    ASSIGN_OR_RETURN(const double largest,
                     Accumulate(x, x[0], pacer, [](double a, double b) {
                       return Larger(a, b);
                     }));
    // The sum less the 1 of a largest term, which would swallow small ones.
    const auto add_tie = [=](double sum, double term) {
      return sum + (term == largest ? 1 : 0);
    };
    const auto add_other = [=](double sum, double term) {
      return sum + (term - largest == 0 ? 0 : std::exp(term - largest));
    };
    ASSIGN_OR_RETURN(const double ties, Accumulate(x, -1, pacer, add_tie));
    ASSIGN_OR_RETURN(const double rest, Accumulate(x, ties, pacer, add_other));
    return pacer.ForEach(std::ssize(x), kElementWork, [&](int64_t i) {
      y[i] = op.log ? x[i] - largest - std::log1p(rest)
                    : std::exp(x[i] - largest) / (1 + rest);
    });
  };
  return MapInto<double>(in, out, op.axis, softmax);
}

absl::Status Run(const op::LayerNorm& op, In in, Out out) {
  ASSIGN_OR_RETURN(const Line scale, Load<double>(in[1]));
  ASSIGN_OR_RETURN(const Line shift, Load<double>(in[2]));
  const auto normalize = [&](const Line& x, Line& y,
                             Pacer& pacer) -> absl::Status {
    const auto count = static_cast<double>(x.size());
    ASSIGN_OR_RETURN(const double total, Accumulate(x, 0, pacer, std::plus()));
    const double mean = total / count;
    const auto add_square = [=](double sum, double term) {
      return sum + (term - mean) * (term - mean) / count;
    };
    ASSIGN_OR_RETURN(const double variance,
                     Accumulate(x, 0, pacer, add_square));
    const double deviation = std::sqrt(variance + op.epsilon);
    return pacer.ForEach(std::ssize(x), kElementWork, [&](int64_t i) {
      y[i] = (x[i] - mean) / deviation * scale[i] + shift[i];
    });
  };
  return MapInto<double>(in, out, in[0].rank() - 1, normalize);
}

}  // namespace inferry::reference
