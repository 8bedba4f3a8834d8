#include <algorithm>

#include "engine/graph/compose.h"
#include "engine/passes/match.h"
#include "engine/passes/rewriter.h"

namespace inferry {
namespace {

constexpr int64_t kSide = 2;

// A map whose squares of pixels were stacked along the channels.
struct Stacked {
  Value source;
  Shape
      parts;  // By pixel of a square, in reading order: its place in the stack.
};

// `channel_axis` is 1 or 3.
std::optional<Stacked> AsStacked(Rewriter& r, Value value, int channel_axis) {
  const auto concat = MadeBy<op::Concat>(r, value);
  if (!concat || concat->op.axis != channel_axis ||
      concat->inputs.size() != kSide * kSide) {
    return std::nullopt;
  }
  const int down = channel_axis == 1 ? 2 : 1;
  Stacked stacked = {.parts = Shape(kSide * kSide, -1)};
  for (int64_t part = 0; part < kSide * kSide; ++part) {
    const auto slice = MadeBy<op::Slice>(r, concat->inputs[part]);
    if (!slice || (part > 0 && slice->inputs[0] != stacked.source)) {
      return std::nullopt;
    }
    stacked.source = slice->inputs[0];
    int64_t pixel = 0;
    for (int axis = 0; axis < 4; ++axis) {
      const int64_t step = axis == down || axis == down + 1 ? kSide : 1;
      const Dim& start = slice->op.starts[axis];
      if (slice->op.steps[axis] != step || !start.is_constant() ||
          start.value() >= step || !slice->op.sizes[axis].known() ||
          slice->op.sizes[axis] * step != r.dim(stacked.source, axis)) {
        return std::nullopt;
      }
      pixel = pixel * step + start.value();
    }
    stacked.parts[pixel] = part;
  }
  if (std::ranges::count(stacked.parts, -1) > 0) return std::nullopt;
  return stacked;
}

Value Fold(Rewriter& r, const Node& /*node*/, Op& op, Values& inputs) {
  auto* conv = std::get_if<op::Conv>(&op);
  if (conv == nullptr || conv->window.dilations != Shape{1, 1} ||
      conv->groups != 1 || !r.constant(inputs[1])) {
    return {};
  }
  Window& window = conv->window;
  // Larger numbers might leave a window's limits once they are doubled.
  constexpr int64_t kMost = 16;
  for (const int axis : {0, 1}) {
    if (std::max(window.size[axis], window.strides[axis]) > kMost ||
        (window.pad_before[axis] + window.pad_after[axis]).highest() > kMost) {
      return {};
    }
  }
  const auto turn = MadeBy<op::Transpose>(r, inputs[0]);
  const bool is_planar = turn && turn->op.order == Axes{0, 2, 3, 1};
  const std::optional<Stacked> stacked =
      is_planar ? AsStacked(r, turn->inputs[0], 1) : AsStacked(r, inputs[0], 3);
  if (!stacked) return {};

  const Dims dims = r.dims(inputs[1]);
  const Dim channels = FloorDiv(dims[3], kSide * kSide);
  Values pixels;
  for (const int64_t part : stacked->parts) {
    pixels.push_back(SliceAxis(r, inputs[1], 3, channels * part, channels));
  }
  const Value squares =
      r.Reshape(Concat(r, pixels, 3),
                {dims[0], dims[1], dims[2], kSide, channels * kSide});
  inputs[1] = r.Reshape(r.Transpose(squares, {0, 1, 3, 2, 4}),
                        {dims[0], dims[1] * kSide, dims[2] * kSide, channels});
  inputs[0] = is_planar ? ToChannelsLast(r, stacked->source) : stacked->source;
  for (const int axis : {0, 1}) {
    window.size[axis] *= kSide;
    window.strides[axis] *= kSide;
    window.pad_before[axis] = window.pad_before[axis] * kSide;
    window.pad_after[axis] = window.pad_after[axis] * kSide;
  }
  return {};
}

}  // namespace

Rewritten FoldSpaceToDepth(const Graph& graph) { return Rewrite(graph, Fold); }

}  // namespace inferry
