// Slices, joins, transposes, repeats and padding.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

constexpr int64_t kMaxSplitParts = int64_t{1} << 16;

Dim FromEndIfNegative(int64_t index, const Dim& size) {
  return index < 0 ? size + index : Dim(index);
}

// As in Python, except that a begin past the end takes the last element.
Value SliceRange(Builder& b, Value x, int axis, std::optional<int64_t> begin,
                 std::optional<int64_t> end, int64_t step) {
  const Dim size = b.dim(x, axis);
  Dim first = step > 0 ? 0 : size - 1;
  Dim stop = step > 0 ? size : -1;
  if (begin && *begin == 0) first = 0;
  if (begin && *begin != 0)
    first = Max(Min(FromEndIfNegative(*begin, size), size - 1), 0);
  if (end) stop = Max(Min(FromEndIfNegative(*end, size), size), -1);
  const Dim span = Max(step > 0 ? stop - first : first - stop, 0);
  return SliceAxis(b, x, axis, first, CeilDiv(span, Dim(std::abs(step))), step);
}

Value Slice(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const auto begins = n.IntsOrNones("begin");
  const auto ends = n.IntsOrNones("end");
  auto steps = n.IntsOrNones("step");
  if (steps.empty()) steps.resize(begins.size());
  if (std::ssize(begins) > b.rank(x))
    return n.Refuse("begin", "at most one number for each axis");
  if (ends.size() != begins.size() || steps.size() != begins.size())
    return b.Fail(Invalid("begin, end and step must have one length"));
  for (int i = 0; i < std::ssize(begins); ++i) {
    if (steps[i] == 0) return n.Refuse("step", "no zero");
    x = SliceRange(b, x, i, begins[i], ends[i], steps[i].value_or(1));
  }
  return x;
}

Value SliceOneAxis(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", {}, b.rank(x));
  const Dim size = b.dim(x, axis);
  const Dim begin = FromEndIfNegative(n.Int("begin"), size);
  const Dim end = n.Has("end") ? FromEndIfNegative(n.Int("end"), size) : size;
  return SliceAxis(b, x, axis, begin, end - begin);
}

Value SliceLike(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Value like = n.Input(1);
  Shape axes = n.Ints("axes");
  if (axes.empty()) {
    CheckRank(b, like, b.rank(x), b.rank(x));
    axes = AxisRange(0, b.rank(x));
  }
  for (int64_t axis : axes) {
    // Even for the other input, the end is that of the first.
    if (axis < 0 && axis >= -b.rank(x)) axis += b.rank(x);
    x = SliceAxis(b, x, axis, 0, b.dim(like, axis));
  }
  return x;
}

Value Crop(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Shape offsets = WindowNumbers(n, "offset", 2, 0);
  const Shape sizes = WindowNumbers(n, "h_w", 2, 0);
  const bool centred = n.Flag("center_crop");
  const Value like = n.OptionalInput(1);
  if (!like.valid() && std::ranges::min(sizes) < 1)
    return n.Refuse("h_w", "a height and a width, or a second input");
  if (!CheckRank(b, x, 4, 4)) return {};
  for (const int axis : {2, 3}) {
    const Dim size = like.valid() ? b.dim(like, axis) : sizes[axis - 2];
    const Dim start =
        centred ? FloorDiv(b.dim(x, axis) - size, 2) : offsets[axis - 2];
    x = SliceAxis(b, x, axis, start, size);
  }
  return x;
}

// One output from each of `starts` up to the next.
Value SplitAt(Builder& b, NodeView& n, int axis, Dims starts) {
  const Value x = n.Input(0);
  const bool squeeze = n.Flag("squeeze_axis");
  starts.push_back(b.dim(x, axis));
  Value part;
  for (int i = static_cast<int>(starts.size()) - 1; i-- > 0 && n.ok();) {
    part = SliceAxis(b, x, axis, starts[i], starts[i + 1] - starts[i]);
    if (squeeze) part = Squeeze(b, part, {axis});
    n.SetOutput(i, part);
  }
  return part;
}

Value SplitEvenly(Builder& b, NodeView& n, const char* count_name) {
  const int axis = n.Axis("axis", 1, b.rank(n.Input(0)));
  const int64_t count = PositiveInt(n, count_name);
  const Dim size = b.dim(n.Input(0), axis);
  if (count > kMaxSplitParts)
    return n.Refuse(count_name, absl::StrCat("at most ", kMaxSplitParts));
  if (size.is_constant() && size.value() % count != 0)
    return n.Refuse(count_name, absl::StrCat("a divisor of ", size.value()));
  Dims starts;
  for (int64_t i = 0; i < count; ++i)
    starts.push_back(FloorDiv(size, count) * i);
  return SplitAt(b, n, axis, starts);
}

Value SliceChannel(Builder& b, NodeView& n) {
  return SplitEvenly(b, n, "num_outputs");
}

Value SplitV2(Builder& b, NodeView& n) {
  const Shape starts = n.Ints("indices");
  if (n.Int("sections", 0) != 0) return SplitEvenly(b, n, "sections");
  if (starts.empty()) return n.Refuse("indices", "the start of each part");
  return SplitAt(b, n, n.Axis("axis", 1, b.rank(n.Input(0))), ToDims(starts));
}

// A recurrent cell's first state is a constant whose batch size is left to be
// inferred. It has size 1 until it meets a part that knows better.
Value Join(Builder& b, Values parts, int axis) {
  const auto known =
      std::ranges::find_if(parts, [&](Value v) { return !b.constant(v); });
  Dims like = known == parts.end() ? Dims() : b.dims(*known);
  if (axis < std::ssize(like)) like[axis] = 1;
  for (Value& part : parts) {
    if (b.constant(part) && b.rank(part) == std::ssize(like))
      part = Expand(b, part, like);
  }
  return Concat(b, parts, axis);
}

Value Concatenate(Builder& b, NodeView& n) {
  return Join(b, n.AllInputs(), n.Axis("dim", 1, b.rank(n.Input(0))));
}

Value Stack(Builder& b, NodeView& n) {
  Values parts = n.AllInputs();
  const int axis = n.Axis("axis", 0, b.rank(parts[0]) + 1);
  for (Value& part : parts) part = Unsqueeze(b, part, {axis});
  return Join(b, parts, axis);
}

Value Transpose(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Axes order;
  for (const int64_t axis : n.Ints("axes"))
    order.push_back(static_cast<int>(axis < 0 ? axis + b.rank(x) : axis));
  if (order.empty()) {
    order.resize(b.rank(x));
    std::iota(order.rbegin(), order.rend(), 0);
  }
  return b.Transpose(x, order);
}

Value SwapAxis(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return SwapAxes(b, x, n.Axis("dim1", 0, b.rank(x)),
                  n.Axis("dim2", 0, b.rank(x)));
}

Value Flip(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  for (const int64_t axis : n.Ints("axis")) x = Reverse(b, x, axis);
  return x;
}

// Repeats each element along `axis`, or the whole axis.
Value Repeated(Builder& b, Value x, int axis, int64_t times, bool each) {
  if (times == 1 || !b.status().ok()) return x;
  const int added = each ? axis + 1 : axis;
  Dims merged = b.dims(x);
  Dims spread = merged;
  spread.insert(spread.begin() + added, times);
  merged[axis] = merged[axis] * times;
  return b.Reshape(Expand(b, Unsqueeze(b, x, {added}), spread), merged);
}

Value Repeat(Builder& b, NodeView& n) {
  const Value x = n.Has("axis") ? n.Input(0) : FlattenFrom(b, n.Input(0), 0);
  return Repeated(b, x, n.Axis("axis", 0, b.rank(x)), PositiveInt(n, "repeats"),
                  true);
}

Value Tile(Builder& b, NodeView& n) {
  const Shape times = n.Ints("reps");
  const auto count = static_cast<int>(times.size());
  Value x = b.WithRank(n.Input(0), count);
  for (int i = 0; i < count; ++i)
    x = Repeated(b, x, b.rank(x) - count + i, times[i], false);
  return x;
}

Value BroadcastAxes(Builder& b, Value x, const Shape& axes, const Dims& sizes) {
  if (axes.size() != sizes.size()) {
    return b.Fail(Invalid("axes ", ToString(axes), " do not match sizes ",
                          ToString(sizes)));
  }
  Dims dims = b.dims(x);
  for (size_t i = 0; i < axes.size(); ++i) {
    const absl::StatusOr<int> axis = ResolveAxis(axes[i], b.rank(x));
    if (!axis.ok()) return b.Fail(axis.status());
    dims[*axis] = sizes[i];
  }
  return b.Emit(op::Broadcast{dims}, {x});
}

Value BroadcastAxis(Builder& b, NodeView& n) {
  return BroadcastAxes(b, n.Input(0), n.Ints("axis"), ToDims(n.Ints("size")));
}

Value BroadcastTo(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Dims sizes = ToDims(n.Ints("shape"));
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (sizes[i] == 0) sizes[i] = b.dim(x, i);
  }
  return BroadcastAxes(b, x, AxisRange(0, b.rank(x)), sizes);
}

Value BroadcastLike(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value like = n.Input(1);
  Dims sizes;
  for (const int64_t axis : n.Ints("rhs_axes", AxisRange(0, b.rank(like))))
    sizes.push_back(b.dim(like, axis));
  return BroadcastAxes(b, x, n.Ints("lhs_axes", AxisRange(0, b.rank(x))),
                       sizes);
}

Value Pad(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Shape widths = WindowNumbers(n, "pad_width", 2 * b.rank(x), 0);
  op::Pad pad = {n.Choice<PadMode>("mode", {{"constant", PadMode::kConstant},
                                            {"edge", PadMode::kEdge},
                                            {"reflect", PadMode::kReflect}})};
  for (int i = 0; i < b.rank(x); ++i) {
    pad.before.emplace_back(widths[2 * i]);
    pad.after.emplace_back(widths[2 * i + 1]);
  }
  return b.Emit(pad, {x, b.ScalarLike(x, n.Float("constant_value", 0))});
}

Value DepthToSpace(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim block = PositiveInt(n, "block_size");
  if (!CheckRank(b, x, 4, 4)) return {};
  const Dims d = b.dims(x);
  const Dim depth = FloorDiv(d[1], block * block);
  const Value blocks = b.Reshape(x, {d[0], block, block, depth, d[2], d[3]});
  return b.Reshape(b.Transpose(blocks, {0, 3, 4, 1, 5, 2}),
                   {d[0], depth, d[2] * block, d[3] * block});
}

Value SpaceToDepth(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim block = PositiveInt(n, "block_size");
  if (!CheckRank(b, x, 4, 4)) return {};
  const Dims d = b.dims(x);
  const Dim height = FloorDiv(d[2], block);
  const Dim width = FloorDiv(d[3], block);
  const Value blocks = b.Reshape(x, {d[0], d[1], height, block, width, block});
  return b.Reshape(b.Transpose(blocks, {0, 3, 5, 1, 2, 4}),
                   {d[0], d[1] * block * block, height, width});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Concat concat _rnn_param_concat", Concatenate},
    {"Crop", Crop},
    {"Pad pad", Pad},
    {"SliceChannel split", SliceChannel},
    {"SwapAxis swapaxes", SwapAxis},
    {"_split_v2", SplitV2},
    {"broadcast_axis broadcast_axes", BroadcastAxis},
    {"broadcast_like", BroadcastLike},
    {"broadcast_to", BroadcastTo},
    {"depth_to_space", DepthToSpace},
    {"repeat", Repeat},
    {"reverse flip", Flip},
    {"slice crop", Slice},
    {"slice_axis", SliceOneAxis},
    {"slice_like", SliceLike},
    {"space_to_depth", SpaceToDepth},
    {"stack", Stack},
    {"tile", Tile},
    {"transpose", Transpose},
});

}  // namespace

Operators MovementOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
