#include <algorithm>
#include <cmath>
#include <limits>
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

}  // namespace

absl::Status Run(const op::Reduce& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<T> values, Load<T>(in[0]));
    ASSIGN_OR_RETURN(
        std::vector<T> totals,
        Filled(out[0].size(), Identity<T>(op.kind, in[0].dtype())));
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
      return pacer.ForEach(std::ssize(line), kMoveWork, [&](int64_t i) {
        sums[i] = i == 0 ? line[0] : Plus(sums[i - 1], line[i]);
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
  const auto softmax = [&](const Line& x, Line& y, Pacer& pacer) {
    const int64_t count = std::ssize(x);
    double largest = x[0];
    RETURN_IF_ERROR(pacer.ForEach(
        count, 2, [&](int64_t i) { largest = Larger(largest, x[i]); }));
    // The sum less the 1 of a largest term, which would swallow small ones.
    double rest = -1;
    RETURN_IF_ERROR(pacer.ForEach(
        count, 2, [&](int64_t i) { rest += x[i] == largest ? 1 : 0; }));
    RETURN_IF_ERROR(pacer.ForEach(count, kElementWork, [&](int64_t i) {
      rest += x[i] - largest == 0 ? 0 : std::exp(x[i] - largest);
    }));
    return pacer.ForEach(count, kElementWork, [&](int64_t i) {
      y[i] = op.log ? x[i] - largest - std::log1p(rest)
                    : std::exp(x[i] - largest) / (1 + rest);
    });
  };
  return MapInto<double>(in, out, op.axis, softmax);
}

absl::Status Run(const op::LayerNorm& op, In in, Out out) {
  ASSIGN_OR_RETURN(const Line scale, Load<double>(in[1]));
  ASSIGN_OR_RETURN(const Line shift, Load<double>(in[2]));
  const auto normalize = [&](const Line& x, Line& y, Pacer& pacer) {
    const int64_t length = std::ssize(x);
    const auto count = static_cast<double>(length);
    double sum = 0;
    RETURN_IF_ERROR(pacer.ForEach(length, 2, [&](int64_t i) { sum += x[i]; }));
    const double mean = sum / count;
    double variance = 0;
    RETURN_IF_ERROR(pacer.ForEach(length, kMoveWork, [&](int64_t i) {
      variance += (x[i] - mean) * (x[i] - mean) / count;
    }));
    return pacer.ForEach(length, kElementWork, [&](int64_t i) {
      y[i] = (x[i] - mean) / std::sqrt(variance + op.epsilon) * scale[i] +
             shift[i];
    });
  };
  return MapInto<double>(in, out, in[0].rank() - 1, normalize);
}

}  // namespace inferry::reference
