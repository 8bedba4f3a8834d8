#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/backends/reference/arithmetic.h"
#include "engine/backends/reference/lines.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"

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

template <typename T>
std::vector<int64_t> RankLine(const op::TopK& op, const std::vector<T>& line) {
  std::vector<int64_t> order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + op.k.value(), order.end(),
                    [&](int64_t a, int64_t b) {
                      if (SortsBefore(line[a], line[b])) return !op.largest;
                      return SortsBefore(line[b], line[a]) ? op.largest : a < b;
                    });
  return order;
}

// For an operation on floats that keeps the shape.
template <typename Transform>
absl::Status MapFloatLines(In in, Out out, int axis,
                           const Transform& transform) {
  const Shape& shape = in[0].shape();
  Store<double>(MapLines<double>(ToVector<double>(in[0]), shape, axis,
                                 shape[axis], transform),
                out[0]);
  return absl::OkStatus();
}

}  // namespace

absl::Status Run(const op::Reduce& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) {
    std::vector<T> totals(out[0].size(), Identity<T>(op.kind, in[0].dtype()));
    Walk target = Walk::Broadcasting(out[0].shape(), in[0].shape());
    for (const T value : ToVector<T>(in[0])) {
      T& total = totals[target.Next()];
      total = Combine(op.kind, total, value);
    }
    if (op.kind == ReduceKind::kMean) {
      const int64_t count = in[0].size() / out[0].size();
      if (std::is_integral_v<T> && count == 0)
        return Invalid("no integers to take the mean of");
      for (T& total : totals) total /= static_cast<T>(count);
    }
    Store<T>(totals, out[0]);
    return absl::OkStatus();
  });
}

absl::Status Run(const op::CumulativeSum& op, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) {
    const auto accumulate = [](std::vector<T> line) {
      std::partial_sum(line.begin(), line.end(), line.begin(), Plus<T>);
      return line;
    };
    const Shape& shape = in[0].shape();
    Store<T>(MapLines<T>(ToVector<T>(in[0]), shape, op.axis, shape[op.axis],
                         accumulate),
             out[0]);
    return absl::OkStatus();
  });
}

absl::Status Run(const op::TopK& op, In in, Out out) {
  RETURN_IF_ERROR(WithWideType(in[0].dtype(), [&]<typename T>(T) {
    const auto rank = [&](const std::vector<T>& line) {
      return RankLine(op, line);
    };
    Store<int64_t>(MapLines<int64_t>(ToVector<T>(in[0]), in[0].shape(), op.axis,
                                     op.k.value(), rank),
                   out[1]);
    return absl::OkStatus();
  }));
  return Run(op::GatherElements{op.axis}, std::vector{in[0], out[1]}, out);
}

absl::Status Run(const op::Softmax& op, In in, Out out) {
  return MapFloatLines(in, out, op.axis, [&](std::vector<double> line) {
    const double largest =
        std::accumulate(line.begin(), line.end(), line[0], Larger<double>);
    // The sum less the 1 of a largest term, which would swallow small ones.
    double rest = static_cast<double>(std::ranges::count(line, largest)) - 1;
    for (const double x : line)
      rest += x - largest == 0 ? 0 : std::exp(x - largest);
    for (double& x : line) {
      x = op.log ? x - largest - std::log1p(rest)
                 : std::exp(x - largest) / (1 + rest);
    }
    return line;
  });
}

absl::Status Run(const op::LayerNorm& op, In in, Out out) {
  const std::vector<double> scale = ToVector<double>(in[1]);
  const std::vector<double> shift = ToVector<double>(in[2]);
  return MapFloatLines(
      in, out, in[0].rank() - 1, [&](std::vector<double> line) {
        const auto count = static_cast<double>(line.size());
        const double mean =
            std::accumulate(line.begin(), line.end(), 0.0) / count;
        double variance = 0;
        for (const double x : line) variance += (x - mean) * (x - mean) / count;
        for (size_t i = 0; i < line.size(); ++i) {
          line[i] =
              (line[i] - mean) / std::sqrt(variance + op.epsilon) * scale[i] +
              shift[i];
        }
        return line;
      });
}

}  // namespace inferry::reference
