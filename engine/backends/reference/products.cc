#include <algorithm>
#include <limits>
#include <numeric>

#include "engine/backends/reference/arithmetic.h"
#include "engine/backends/reference/operations.h"
#include "engine/backends/reference/values.h"
#include "engine/backends/reference/walk.h"
#include "engine/base/pacer.h"
#include "engine/base/status.h"

namespace inferry::reference {
namespace {

Shape WithoutLast(const Shape& shape, int count) {
  return {shape.begin(), shape.end() - count};
}

// One position within a window.
struct Tap {
  int64_t pixel;        // In the input; -1 outside it.
  bool within_padding;  // Inside the input or the padding that was asked for.
};

// The taps, in row-major order, for the output pixel at `position`.
absl::StatusOr<std::vector<Tap>> TapsAt(const Window& window,
                                        const Shape& input,
                                        const Shape& position, Pacer& pacer) {
  std::vector<Tap> taps = {{position[0], true}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = input[axis + 1];
    const int64_t first = position[axis + 1] * window.strides[axis] -
                          window.pad_before[axis].value();
    std::vector<Tap> wider;
    wider.reserve(taps.size() * window.size[axis]);
    for (const Tap& tap : taps) {
      for (int64_t k = 0; k < window.size[axis]; ++k) {
        RETURN_IF_ERROR(pacer.Spend(kMoveWork));
        const int64_t at = first + k * window.dilations[axis];
        const bool inside = tap.pixel >= 0 && at >= 0 && at < size;
        wider.push_back(
            {inside ? tap.pixel * size + at : -1,
             tap.within_padding && at < size + window.pad_after[axis].value()});
      }
    }
    taps = std::move(wider);
  }
  return taps;
}

absl::Status Activate(const std::optional<op::Unary>& activation,
                      std::span<const float> slopes, Out out) {
  if (!activation) return absl::OkStatus();
  if (activation->kind != UnaryKind::kLeakyRelu || slopes.empty())
    return Run(*activation, out, out);
  const std::span<float> values = out[0].mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0) values[i] *= slopes[i % slopes.size()];
  }
  return absl::OkStatus();
}

// The fused tail, by the operations it stands for.
absl::Status RunTail(const op::Conv& op, In in, Out out) {
  RETURN_IF_ERROR(Activate(op.activation, op.slopes, out));
  if (op.residual)
    RETURN_IF_ERROR(
        Run(op::Binary{BinaryKind::kAdd}, std::vector{out[0], in[3]}, out));
  return Activate(op.final_activation, op.slopes, out);
}

}  // namespace

absl::Status Run(const op::MatMul& /*op*/, In in, Out out) {
  return WithWideType(in[0].dtype(), [&]<typename T>(T) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<T> a, Load<T>(in[0]));
    ASSIGN_OR_RETURN(const std::vector<T> b, Load<T>(in[1]));
    const Shape batch = WithoutLast(out[0].shape(), 2);
    const int64_t rows = out[0].shape()[batch.size()];
    const int64_t columns = out[0].shape().back();
    const int64_t depth = in[0].shape().back();
    Walk left = Walk::Broadcasting(WithoutLast(in[0].shape(), 2), batch);
    Walk right = Walk::Broadcasting(WithoutLast(in[1].shape(), 2), batch);
    ASSIGN_OR_RETURN(std::vector<T> results, Filled<T>(out[0].size()));
    T* result = results.data();
    Pacer pacer;
    for (int64_t matrix = 0; matrix < ElementCount(batch); ++matrix) {
      const T* x = a.data() + left.Next() * rows * depth;
      const T* y = b.data() + right.Next() * depth * columns;
      for (int64_t i = 0; i < rows; ++i, result += columns) {
        RETURN_IF_ERROR(pacer.ForEach(depth, columns, [&](int64_t k) {
          for (int64_t j = 0; j < columns; ++j) {
            result[j] =
                Plus(result[j], Times(x[i * depth + k], y[k * columns + j]));
          }
        }));
      }
    }
    return Save(results, out[0]);
  });
}

absl::Status Run(const op::Conv& op, In in, Out out) {
  ASSIGN_OR_RETURN(const std::vector<double> x, Load<double>(in[0]));
  ASSIGN_OR_RETURN(const std::vector<double> filters, Load<double>(in[1]));
  ASSIGN_OR_RETURN(const std::vector<double> bias, Load<double>(in[2]));
  const int64_t channels = in[0].shape().back();
  const int64_t depth = in[1].shape().back();
  const int64_t outputs = out[0].shape().back();
  const int64_t pixels = out[0].size() / outputs;
  Walk walk(op.window.rank() == 0 ? Shape{pixels}
                                  : WithoutLast(out[0].shape(), 1));
  ASSIGN_OR_RETURN(std::vector<double> results, Filled<double>(out[0].size()));
  Pacer pacer;
  for (int64_t pixel = 0; pixel < pixels; ++pixel, walk.Next()) {
    ASSIGN_OR_RETURN(const std::vector<Tap> taps,
                     TapsAt(op.window, in[0].shape(), walk.position(), pacer));
    const double* weights = filters.data();
    for (int64_t o = 0; o < outputs; ++o) {
      const int64_t group = o / (outputs / op.groups);
      double sum = bias[o];
      for (const Tap& tap : taps) {
        if (tap.pixel >= 0) {
          sum = std::inner_product(
              weights, weights + depth,
              x.data() + tap.pixel * channels + group * depth, sum);
        }
        weights += depth;
      }
      results[pixel * outputs + o] = sum;
      RETURN_IF_ERROR(pacer.Spend(kMoveWork + std::ssize(taps) * depth));
    }
  }
  RETURN_IF_ERROR(Save(results, out[0]));
  return RunTail(op, in, out);
}

absl::Status Run(const op::Pool& op, In in, Out out) {
  ASSIGN_OR_RETURN(const std::vector<double> x, Load<double>(in[0]));
  const int64_t channels = in[0].shape().back();
  const bool largest = op.kind == op::Pool::kMax;
  Walk walk(WithoutLast(out[0].shape(), 1));
  ASSIGN_OR_RETURN(
      std::vector<double> results,
      Filled<double>(out[0].size(),
                     largest ? -std::numeric_limits<double>::infinity() : 0));
  Pacer pacer;
  for (int64_t pixel = 0; pixel < out[0].size() / channels;
       ++pixel, walk.Next()) {
    double* result = &results[pixel * channels];
    int count = 0;
    ASSIGN_OR_RETURN(const std::vector<Tap> taps,
                     TapsAt(op.window, in[0].shape(), walk.position(), pacer));
    for (const Tap& tap : taps) {
      RETURN_IF_ERROR(pacer.Spend(channels));
      if (op.kind == op::Pool::kAverageWithPadding ? tap.within_padding
                                                   : tap.pixel >= 0)
        ++count;
      for (int64_t c = 0; c < channels && tap.pixel >= 0; ++c) {
        const double value = x[tap.pixel * channels + c];
        result[c] = largest ? Larger(result[c], value) : result[c] + value;
      }
    }
    for (int64_t c = 0; c < channels && !largest; ++c) result[c] /= count;
  }
  return Save(results, out[0]);
}

}  // namespace inferry::reference
