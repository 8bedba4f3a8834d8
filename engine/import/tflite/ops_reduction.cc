// Operators along axes: reductions, orderings and normalisations.

#include <algorithm>
#include <array>
#include <limits>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/formulas.h"
#include "engine/graph/idioms.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"

namespace inferry::tflite_import {
namespace {

template <ReduceKind kKind>
Value Reduction(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Shape axes = n.Constants(1);
  // An axis may be listed twice.
  for (int64_t& axis : axes) axis += axis < 0 ? b.rank(x) : 0;
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (b.rank(x) == 0) return x;
  const Value result = Reduce(b, kKind, x, axes);
  return OptionsOf<schema::ReducerOptions>(n).keep_dims()
             ? result
             : Squeeze(b, result, axes);
}

// Levels are in the order of their numbers.
template <bool kLargest>
Value IndexOf(Builder& b, NodeView& n) {
  const Value x = n.Stored(0);
  const int axis = n.Axis(1, b.rank(x));
  return Squeeze(b, IndexOfExtreme(b, x, axis, kLargest), {axis});
}

Value TopK(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Values best = b.EmitAll(op::TopK{b.rank(x) - 1, n.Sizes(1, 1)[0]}, {x});
  if (!n.ok()) return {};
  n.SetOutput(1, b.Cast(best[1], n.OutputDef(1).dtype));
  return best[0];
}

Value CumulativeSum(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::CumsumOptions>(n);
  Value x = n.Input(0);
  const int axis = n.Axis(1, b.rank(x));
  const bool is_reversed = options.reverse();
  if (is_reversed) x = Reverse(b, x, axis);
  if (options.exclusive()) x = PadAxis(b, x, axis, 1, -1);
  x = b.Emit(op::CumulativeSum{axis}, {x});
  return is_reversed ? Reverse(b, x, axis) : x;
}

Value ScaledSoftmax(Builder& b, NodeView& n) {
  const float beta = OptionsOf<schema::SoftmaxOptions>(n).beta();
  return Softmax(b, Scaled(b, n.Input(0), beta), -1);
}

Value LogSoftmax(Builder& b, NodeView& n) {
  return b.Emit(op::Softmax{b.rank(n.Input(0)) - 1, true}, {n.Input(0)});
}

Value L2Normalize(Builder& b, NodeView& n) {
  constexpr double kLeastNorm = 1e-6;
  const Value x = n.Input(0);
  const Value norm =
      b.Apply(UnaryKind::kSqrt, Reduce(b, ReduceKind::kSum, b.Mul(x, x), {-1}));
  const Value divisor = b.Apply(UnaryKind::kClamp, norm, kLeastNorm,
                                std::numeric_limits<double>::infinity());
  return Activate(
      b, b.Div(x, divisor),
      OptionsOf<schema::L2NormOptions>(n).fused_activation_function());
}

Value NormalizeResponse(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::LocalResponseNormalizationOptions>(n);
  const int64_t size = 2 * int64_t{options.radius()} + 1;
  // Its alpha scales a sum rather than a mean.
  const double alpha = options.alpha();
  return ToChannelsLast(
      b, LocalResponseNorm(b, ToChannelsFirst(b, n.Input(0)), size,
                           alpha * static_cast<double>(size), options.beta(),
                           options.bias()));
}

// The half of the two-dimensional transform that is not a mirror image.
Value RealFourier(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Shape lengths = n.Constants(1, 2);
  if (!CheckRank(b, x, 2)) return {};
  const int rows = b.rank(x) - 2;
  for (int i = 0; i < 2; ++i)
    x = PadAxis(b, x, rows + i, 0, lengths[i] - b.dim(x, rows + i));
  x = PadAxis(b, Unsqueeze(b, x, {-1}), rows + 2, 0, 1);
  x = SliceAxis(b, b.Emit(op::Fourier{}, {x}), -2, 0, lengths[1] / 2 + 1);
  if (lengths[0] != 1) {
    const Shape all = AxisRange(0, rows + 3);
    Axes order(all.begin(), all.end());
    std::swap(order[rows], order[rows + 1]);
    x = b.Transpose(b.Emit(op::Fourier{}, {b.Transpose(x, order)}), order);
  }
  n.SetImaginaryOutput(Squeeze(b, SliceAxis(b, x, -1, 1, 1), {-1}));
  return Squeeze(b, SliceAxis(b, x, -1, 0, 1), {-1});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ARG_MAX", IndexOf<true>},
    {"ARG_MIN", IndexOf<false>},
    {"CUMSUM", CumulativeSum},
    {"L2_NORMALIZATION", L2Normalize},
    {"LOCAL_RESPONSE_NORMALIZATION", NormalizeResponse},
    {"LOG_SOFTMAX", LogSoftmax},
    {"MEAN", Reduction<ReduceKind::kMean>},
    {"REDUCE_ALL", Reduction<ReduceKind::kMin>},
    {"REDUCE_ANY", Reduction<ReduceKind::kMax>},
    {"REDUCE_MAX", Reduction<ReduceKind::kMax>},
    {"REDUCE_MIN", Reduction<ReduceKind::kMin>},
    {"REDUCE_PROD", Reduction<ReduceKind::kProduct>},
    {"RFFT2D", RealFourier},
    {"SOFTMAX", ScaledSoftmax},
    {"SUM", Reduction<ReduceKind::kSum>},
    {"TOPK_V2", TopK, Handling::kCopies},
});

}  // namespace

Operators ReductionOperators() { return kOperators; }

}  // namespace inferry::tflite_import
