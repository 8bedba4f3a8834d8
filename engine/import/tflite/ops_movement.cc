// Operators that move, repeat or drop elements by position.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"

namespace inferry::tflite_import {
namespace {

Value Transpose(Builder& b, NodeView& n) {
  const int rank = b.rank(n.Input(0));
  Axes order;
  for (const int64_t axis : n.Constants(1, rank))
    order.push_back(ResolveAxis(axis, rank).value_or(-1));
  return b.Transpose(n.Input(0), order);
}

Value Join(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::ConcatenationOptions>(n);
  const FusedActivation activation = options.fused_activation_function();
  if (activation != FusedActivation::NONE && n.OutputDef().is_quantized())
    return b.Fail(Unsupported("an activation on levels is not supported"));
  return Activate(b, Concat(b, n.AllInputs(), options.axis()), activation);
}

Value Pack(Builder& b, NodeView& n) {
  const int64_t axis = OptionsOf<schema::PackOptions>(n).axis();
  Values parts = n.AllInputs();
  for (Value& part : parts) part = Unsqueeze(b, part, {axis});
  return Concat(b, parts, axis);
}

// Sets an output for each of `sizes`, which must add up to the axis.
Value SplitInto(Builder& b, NodeView& n, Value x, int64_t axis,
                const Dims& sizes, bool drops_axis = false) {
  Dim start = 0;
  Value first;
  for (int i = 0; i < std::ssize(sizes) && n.ok(); ++i) {
    Value part = SliceAxis(b, x, axis, start, sizes[i]);
    if (drops_axis) part = Squeeze(b, part, {axis});
    n.SetOutput(i, part);
    if (i == 0) first = part;
    start = start + sizes[i];
  }
  if (const Dim total = b.dim(x, axis);
      (total - start).is_constant() && total != start) {
    return b.Fail(Invalid("cannot split an axis of ", total.ToString(),
                          " into parts of ", ToString(sizes)));
  }
  return first;
}

Value Unpack(Builder& b, NodeView& n) {
  return SplitInto(b, n, n.Input(0), OptionsOf<schema::UnpackOptions>(n).axis(),
                   Dims(n.output_count(), 1), true);
}

Value Split(Builder& b, NodeView& n) {
  const Value x = n.Input(1);
  const int axis = n.Axis(0, b.rank(x));
  const int count = n.output_count();
  return SplitInto(b, n, x, axis, Dims(count, FloorDiv(b.dim(x, axis), count)));
}

Value SplitUnevenly(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis(2, b.rank(x));
  Dims sizes = n.Sizes(1, n.output_count());
  Dim rest = b.dim(x, axis) - 1;
  for (const Dim& size : sizes) rest = rest - size;
  std::ranges::replace(sizes, Dim(-1), rest);
  return SplitInto(b, n, x, axis, sizes);
}

Value Slice(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int rank = b.rank(x);
  op::Slice slice = {n.Sizes(1, rank), Shape(rank, 1), n.Sizes(2, rank)};
  for (int i = 0; i < rank; ++i) {
    Dim& size = slice.sizes[i];
    size = IfNegative(size, b.dim(x, i) - slice.starts[i], size);
  }
  return b.Emit(slice, {x});
}

struct Range {
  Dim start;
  Dim count;
};

// As in Python, where a bound may be left out.
Range PythonRange(const Dim& size, const std::optional<Dim>& begin,
                  const std::optional<Dim>& end, int64_t step) {
  const Dim lowest = step > 0 ? 0 : -1;
  Dim highest = size + lowest;
  const auto place = [&](const std::optional<Dim>& bound, const Dim& absent) {
    if (!bound) return absent;
    if (bound->lowest() >= kMaxElements) return highest;
    return IfNegative(*bound, Max(*bound + size, lowest), Min(*bound, highest));
  };
  const Dim start = place(begin, step > 0 ? lowest : highest);
  const Dim stop = place(end, step > 0 ? highest : lowest);
  const Dim span = step > 0 ? stop - start : start - stop;
  return {start, Max(CeilDiv(span, Dim(std::abs(step))), 0)};
}

Value StridedSlice(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::StridedSliceOptions>(n);
  const Value x = n.Input(0);
  const Dims dims = b.dims(x);
  const int rank = b.rank(x);
  const Dims begins = n.Sizes(1);
  const Dims ends = n.Sizes(2, begins.size());
  const Shape steps = n.Constants(3, begins.size());
  const auto count = static_cast<int>(begins.size());
  if (count > kMaxRank) return b.Fail(Invalid("there are too many ranges"));
  const auto has = [](int32_t mask, int i) { return ((mask >> i) & 1) != 0; };
  int skipped = rank;  // The axes that an ellipsis stands for.
  for (int i = 0; i < count; ++i)
    skipped -=
        has(options.ellipsis_mask(), i) || has(options.new_axis_mask(), i) ? 0
                                                                           : 1;
  if (skipped < 0) return b.Fail(Invalid("there are more ranges than axes"));
  op::Slice slice = {Dims(rank, 0), Shape(rank, 1), dims};
  Dims result;
  int axis = 0;
  for (int i = 0; i < count; ++i) {
    if (has(options.ellipsis_mask(), i)) {
      for (; skipped > 0; --skipped) result.push_back(dims[axis++]);
    } else if (has(options.new_axis_mask(), i)) {
      result.emplace_back(1);
    } else if (has(options.shrink_axis_mask(), i)) {
      const Dim at = has(options.begin_mask(), i) ? 0 : begins[i];
      slice.starts[axis] = IfNegative(at, at + dims[axis], at);
      slice.sizes[axis++] = 1;
    } else if (steps[i] == 0 || steps[i] < -kMaxElements) {
      return b.Fail(Invalid("cannot step by ", steps[i]));
    } else {
      const Dim end = options.offset() ? begins[i] + ends[i] : ends[i];
      const Range range = PythonRange(
          dims[axis],
          has(options.begin_mask(), i) ? std::nullopt
                                       : std::optional(begins[i]),
          has(options.end_mask(), i) ? std::nullopt : std::optional(end),
          steps[i]);
      slice.starts[axis] = range.start;
      slice.steps[axis] = steps[i];
      result.push_back(slice.sizes[axis++] = range.count);
    }
  }
  result.insert(result.end(), dims.begin() + axis, dims.end());
  return b.Reshape(b.Emit(slice, {x}), result);
}

Value Tile(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Dims counts = n.Sizes(1, b.rank(x));
  for (int i = 0; i < std::ssize(counts) && n.ok(); ++i) {
    Dims merged = b.dims(x);
    Dims spread = merged;
    spread.insert(spread.begin() + i, counts[i]);
    merged[i] = merged[i] * counts[i];
    x = b.Reshape(Expand(b, Unsqueeze(b, x, {i}), spread), merged);
  }
  return x;
}

Value ReverseAxes(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const absl::StatusOr<Axes> axes = ResolveAxes(n.Constants(1), b.rank(x));
  if (!axes.ok()) return b.Fail(axes.status());
  for (const int axis : *axes) x = Reverse(b, x, axis);
  return x;
}

// From the pairs in input `i`, for `count` of the `rank` axes from `first` on.
op::Pad PairedAmounts(NodeView& n, int i, int rank, int first, int count) {
  const Dims pairs = n.Sizes(i, 2 * count);
  op::Pad pad = {PadMode::kConstant, Dims(rank, 0), Dims(rank, 0)};
  for (int k = 0; k < count; ++k) {
    pad.before[first + k] = pairs[2 * k];
    pad.after[first + k] = pairs[2 * k + 1];
  }
  return pad;
}

Value Pad(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value fill = n.HasInput(2) ? b.Reshape(n.Input(2), {}) : n.ZeroLike(0);
  return b.Emit(PairedAmounts(n, 1, b.rank(x), 0, b.rank(x)), {x, fill});
}

Value MirrorPad(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  op::Pad pad = PairedAmounts(n, 1, b.rank(x), 0, b.rank(x));
  pad.mode = PadMode::kReflect;
  const bool repeats_edge = OptionsOf<schema::MirrorPadOptions>(n).mode() !=
                            schema::MirrorPadMode::REFLECT;
  if (!repeats_edge) return b.Emit(pad, {x, b.ScalarLike(x, 0)});
  for (int i = 0; i < std::ssize(pad.before); ++i) {
    Values parts = {x};
    if (const Dim& before = pad.before[i]; before != 0)
      parts.insert(parts.begin(), SliceAxis(b, x, i, before - 1, before, -1));
    if (const Dim& after = pad.after[i]; after != 0)
      parts.push_back(SliceAxis(b, x, i, b.dim(x, i) - 1, after, -1));
    x = Concat(b, parts, i);
  }
  return x;
}

template <bool kToDepth>
Value MoveBlocks(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim size = kToDepth
                       ? OptionsOf<schema::SpaceToDepthOptions>(n).block_size()
                       : OptionsOf<schema::DepthToSpaceOptions>(n).block_size();
  if (size.value() < 1)
    return b.Fail(Invalid("the block size must be above 0"));
  if (!CheckRank(b, x, 4, 4)) return {};
  const Dims in = b.dims(x);
  const Dims out = kToDepth ? Dims{in[0], FloorDiv(in[1], size),
                                   FloorDiv(in[2], size), in[3] * size * size}
                            : Dims{in[0], in[1] * size, in[2] * size,
                                   FloorDiv(in[3], size * size)};
  // A row of a block stays in one piece.
  const Dims split = kToDepth ? Dims{in[0], out[1], size, out[2], size * in[3]}
                              : Dims{in[0], in[1], in[2], size, size * out[3]};
  return b.Reshape(b.Transpose(b.Reshape(x, split), {0, 1, 3, 2, 4}), out);
}

// The sizes of a block, for the axes after the first; none after an error.
Shape BlockOf(Builder& b, NodeView& n) {
  const Shape block = n.Constants(1);
  if (std::ssize(block) >= b.rank(n.Input(0)) ||
      std::ranges::any_of(block, [](int64_t size) { return size < 1; })) {
    b.Fail(Invalid("the block ", ToString(block), " does not fit the input"));
  }
  return n.ok() ? block : Shape();
}

Value SpaceToBatch(Builder& b, NodeView& n) {
  const Shape block = BlockOf(b, n);
  const auto count = static_cast<int>(block.size());
  const int rank = b.rank(n.Input(0));
  const Value x =
      b.Emit(PairedAmounts(n, 2, rank, 1, count), {n.Input(0), n.ZeroLike(0)});
  if (!n.ok()) return {};
  Dims out = b.dims(x);
  Dims split = {out[0]};
  Axes order(2 * count + 1, 0);
  for (int i = 0; i < count; ++i) {
    out[0] = out[0] * block[i];
    out[i + 1] = FloorDiv(out[i + 1], block[i]);
    split.insert(split.end(), {out[i + 1], block[i]});
    order[i] = 2 * i + 2;
    order[count + 1 + i] = 2 * i + 1;
  }
  split.push_back(Product(out, count + 1, rank));
  order.push_back(2 * count + 1);
  return b.Reshape(b.Transpose(b.Reshape(x, split), order), out);
}

Value BatchToSpace(Builder& b, NodeView& n) {
  const Shape block = BlockOf(b, n);
  if (!n.ok()) return {};
  const auto count = static_cast<int>(block.size());
  const Value x = n.Input(0);
  const int rank = b.rank(x);
  Dims out = b.dims(x);
  Dims split = ToDims(block);
  split.push_back(out[0] = FloorDiv(out[0], Product(split)));
  Axes order = {count};
  for (int i = 0; i < count; ++i) {
    split.push_back(out[i + 1]);
    out[i + 1] = out[i + 1] * block[i];
    order.insert(order.end(), {count + 1 + i, i});
  }
  split.push_back(Product(out, count + 1, rank));
  order.push_back(2 * count + 1);
  const Value whole = b.Reshape(b.Transpose(b.Reshape(x, split), order), out);
  const op::Pad crops = PairedAmounts(n, 2, rank, 1, count);
  for (int i = 0; i < rank; ++i)
    out[i] = out[i] - crops.before[i] - crops.after[i];
  return b.Emit(op::Slice{crops.before, Shape(rank, 1), out}, {whole});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BATCH_TO_SPACE_ND", BatchToSpace, Handling::kCopies},
    {"CONCATENATION", Join, Handling::kJoins},
    {"DEPTH_TO_SPACE", MoveBlocks<false>, Handling::kCopies},
    {"MIRROR_PAD", MirrorPad, Handling::kCopies},
    {"PACK", Pack, Handling::kJoins},
    {"PAD", Pad, Handling::kJoins},
    {"PADV2", Pad, Handling::kJoins},
    {"REVERSE_V2", ReverseAxes, Handling::kCopies},
    {"SLICE", Slice, Handling::kCopies},
    {"SPACE_TO_BATCH_ND", SpaceToBatch, Handling::kCopies},
    {"SPACE_TO_DEPTH", MoveBlocks<true>, Handling::kCopies},
    {"SPLIT", Split, Handling::kCopies},
    {"SPLIT_V", SplitUnevenly, Handling::kCopies},
    {"STRIDED_SLICE", StridedSlice, Handling::kCopies},
    {"TILE", Tile, Handling::kCopies},
    {"TRANSPOSE", Transpose, Handling::kCopies},
    {"UNPACK", Unpack, Handling::kCopies},
});

}  // namespace

Operators MovementOperators() { return kOperators; }

}  // namespace inferry::tflite_import
