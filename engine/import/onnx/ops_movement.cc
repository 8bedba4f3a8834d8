// Operators that move, repeat or drop elements by position.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/open_size.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

Value Transpose(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int rank = b.rank(x);
  Shape reversed = AxisRange(0, rank);
  std::reverse(reversed.begin(), reversed.end());
  return b.Transpose(x, ListedAxes(b, n.Ints("perm", reversed), rank, rank));
}

Value Join(Builder& b, NodeView& n) {
  Values parts = n.AllInputs();
  const int64_t axis = n.Int("axis");
  // PyTorch joins a tensor of shape [0] to one of any rank.
  Values filled = parts;
  std::erase_if(filled, [&](Value part) { return b.dims(part) == Dims{0}; });
  return Concat(b, filled.empty() ? parts : filled, axis);
}

Value Split(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, b.rank(x));
  const Dim total = b.dim(x, axis);
  const int count = n.output_count();
  Dims sizes = n.IntsOrSizesInput("split", 1).value_or(Dims());
  const bool stated = !sizes.empty();
  if (!stated) {
    // Only since opset 18 may the last part be shorter.
    sizes.assign(count, CeilDiv(total, count));
    if (n.opset() >= 18) sizes.back() = total - sizes[0] * (count - 1);
  }
  Dim sum = 0;
  for (const Dim& size : sizes) sum = sum + size;
  if (std::ssize(sizes) != count || n.Int("num_outputs", count) != count ||
      ((sum - total).is_constant() && sum != total)) {
    return b.Fail(Invalid("cannot split an axis of ", total.ToString(),
                          " into ", count, " parts of ", ToString(sizes)));
  }
  if (stated && sum != total && n.ok()) {
    // The reshape checks that in each run the parts leave nothing over.
    Dims dims = b.dims(x);
    dims[axis] = sum;
    x = b.Reshape(x, dims);
  }
  Dim start = sizes[0];
  for (int i = 1; i < count; ++i) {
    n.SetOutput(i, SliceAxis(b, x, axis, start, sizes[i]));
    start = start + sizes[i];
  }
  return SliceAxis(b, x, axis, 0, sizes[0]);
}

// A bound of a slice, counted from the front and at least `lowest`.
Dim FromFront(Dim bound, const Dim& size, int64_t lowest) {
  // Exporters write the extremes of i64, which would overflow.
  if (bound.is_constant() || bound.HasSignedSymbol())
    bound = Max(Min(bound, kMaxElements), -kMaxElements - 1);
  return IfNegative(bound, Max(bound + size, lowest), bound);
}

// Gathers along each axis, since the steps of an op::Slice are fixed.
Value SliceAtRunTime(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const int rank = b.rank(x);
  const Value zero = b.Scalar(DType::kI64, 0);
  const Value one = b.Scalar(DType::kI64, 1);
  const auto clamp = [&](Value value, Value low, Value high) {
    return b.Apply(BinaryKind::kMin, b.Apply(BinaryKind::kMax, value, low),
                   high);
  };
  const RunTimeAxes axes(b,
                         n.OptionalInput(3).valid()
                             ? n.Input(3)
                             : Positions(b, b.dim(n.Input(1), 0), 0, 1),
                         rank);
  const Value sizes = b.FromSizes(b.dims(x));
  Value steps = axes.Spread(n.OptionalInput(4).valid() ? n.Input(4) : one, one);
  steps =
      Checked(b, b.Apply(UnaryKind::kClamp, steps, -kMaxElements, kMaxElements),
              Not(b, Equal(b, steps, zero)), "a step must not be 0");
  const Value backwards = b.Cast(Less(b, steps, zero), DType::kI64);
  const auto bound = [&](Value at, Value lowest) {
    return clamp(b.Select(Less(b, at, zero), b.Add(at, sizes), at), lowest,
                 b.Sub(sizes, backwards));
  };
  const Value starts = bound(axes.Spread(n.Input(1), zero), zero);
  const Value ends =
      bound(axes.Spread(n.Input(2), sizes), b.Sub(zero, backwards));
  // Rounds up, in either direction.
  const Value span = b.Sub(b.Add(b.Sub(ends, starts), steps),
                           b.Apply(UnaryKind::kSign, steps));
  const Dims counts = b.ToSizes(clamp(b.Div(span, steps), zero, sizes));
  for (int i = 0; i < rank && n.ok(); ++i) {
    const Value offsets =
        b.Mul(Positions(b, counts[i], 0, 1), SliceAxis(b, steps, 0, i, 1));
    x = Gather(b, x, b.Add(offsets, SliceAxis(b, starts, 0, i, 1)), i);
  }
  return x;
}

Value Slice(Builder& b, NodeView& n) {
  if (IsRunTimeList(b, n.OptionalInput(3)) ||
      IsRunTimeList(b, n.OptionalInput(4)))
    return SliceAtRunTime(b, n);
  const Value x = n.Input(0);
  const std::optional<Dims> starts = n.IntsOrSizesInput("starts", 1);
  const std::optional<Dims> ends = n.IntsOrSizesInput("ends", 2);
  if (!starts || !ends) return b.Fail(Invalid("starts or ends are missing"));
  const size_t count = starts->size();
  const int rank = b.rank(x);
  const Axes axes =
      ListedAxes(b, n.IntsOrConstantInput("axes", 3), rank, count);
  const Shape steps = n.ConstantInput(4, "steps").value_or(Shape(count, 1));
  if (ends->size() != count || steps.size() != count ||
      std::count(steps.begin(), steps.end(), 0) > 0) {
    b.Fail(Invalid("expected as many ends, and steps other than 0, as starts"));
  }
  if (!n.ok()) return {};
  op::Slice slice = {Dims(rank, 0), Shape(rank, 1), b.dims(x)};
  for (size_t i = 0; i < count; ++i) {
    const Dim size = slice.sizes[axes[i]];
    const int64_t step = std::clamp(steps[i], -kMaxElements, kMaxElements);
    const bool to_the_end =
        (*ends)[i].lowest() >=
        (step > 0 && !size.is_constant() ? kMaxOpenSize : kMaxElements);
    // Opset 10 recommends that end in either direction.
    if (to_the_end && step < 0 && n.opset() >= 11) {
      return b.Fail(Unsupported(
          "a negative step with the largest integer as its end is not "
          "supported: ONNX takes nothing, and ONNX Runtime all up to the "
          "start of the axis. For that, give the lowest integer"));
    }
    const Dim end = to_the_end ? size : FromFront((*ends)[i], size, -1);
    Dim start = FromFront((*starts)[i], size, 0);
    Dim span = Min(end, size) - start;
    if (step < 0) {
      start = Min(start, size - 1);
      span = start - (to_the_end ? -1 : end);
    } else if (to_the_end && (*starts)[i].highest() < 0) {
      // The same, in a form that later sizes are seen to match.
      span = Min(0 - Max((*starts)[i], -kMaxElements), size);
    }
    slice.starts[axes[i]] = start;
    slice.steps[axes[i]] = step;
    slice.sizes[axes[i]] =
        CeilDiv(span == size ? size : Max(span, 0), std::abs(step));
  }
  return b.Emit(slice, {x});
}

Value Broadcast(Builder& b, NodeView& n) {
  return Expand(b, n.Input(0), b.ToSizes(n.Input(1)));
}

Value Tile(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims repeats = b.ToSizes(n.Input(1));
  if (std::ssize(repeats) != b.rank(x))
    return b.Fail(Invalid("expected a number of repeats for each axis"));
  Dims spaced;
  Dims repeated;
  Dims dims = b.dims(x);
  for (size_t i = 0; i < dims.size(); ++i) {
    if (repeats[i] != 1) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[i]);
    }
    if (repeats[i] == 1 || dims[i] != 1) {
      spaced.push_back(dims[i]);
      repeated.push_back(dims[i]);
    }
    dims[i] = dims[i] * repeats[i];
  }
  return b.Reshape(b.Emit(op::Broadcast{repeated}, {b.Reshape(x, spaced)}),
                   dims);
}

// The pads of listed axes, as those of all.
Dims PadsOfRunTimeAxes(Builder& b, NodeView& n, int rank) {
  const RunTimeAxes axes(b, n.Input(3), rank);
  const Value pads = b.Reshape(n.Input(1), {2, Product(b.dims(n.Input(3)))});
  const auto side = [&](int index) {
    return axes.Spread(FlattenFrom(b, SliceAxis(b, pads, 0, index, 1), 0),
                       b.Scalar(DType::kI64, 0));
  };
  return b.ToSizes(Concat(b, {side(0), side(1)}, 0));
}

// What a crop takes beyond the whole axis comes off the other side's padding.
void LimitCrops(const Dim& size, Dim& before, Dim& after) {
  const auto excess = [&](const Dim& crop, const Dim& other) {
    return crop.lowest() < 0 && other.highest() > 0 ? Min(crop + size, 0) : 0;
  };
  const Dim shift = excess(after, before) - excess(before, after);
  before = before + shift;
  after = after - shift;
}

Value Pad(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int rank = b.rank(x);
  const bool spread = IsRunTimeList(b, n.OptionalInput(3));
  const Dims pads = spread ? PadsOfRunTimeAxes(b, n, rank)
                           : n.IntsOrSizesInput("pads", 1).value_or(Dims());
  const Value fill = n.OptionalInput(2).valid()
                         ? n.ScalarInput(2)
                         : b.ScalarLike(x, n.Float("value", 0));
  const Shape all = AxisRange(0, rank);
  const Shape listed = spread ? all : n.ConstantInput(3, "axes").value_or(all);
  const Axes axes = ListedAxes(b, listed, rank, listed.size());
  if (pads.size() != 2 * listed.size()) {
    return b.Fail(
        Invalid("expected ", 2 * listed.size(), " pads, not ", ToString(pads)));
  }
  op::Pad pad = {n.Choice<PadMode>("mode", {{"constant", PadMode::kConstant},
                                            {"edge", PadMode::kEdge},
                                            {"reflect", PadMode::kReflect},
                                            {"wrap", PadMode::kWrap}}),
                 Dims(rank, 0), Dims(rank, 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    pad.before[axes[i]] = pads[i];
    pad.after[axes[i]] = pads[axes.size() + i];
    if (pad.mode == PadMode::kConstant)
      LimitCrops(b.dim(x, axes[i]), pad.before[axes[i]], pad.after[axes[i]]);
  }
  return b.Emit(pad, {x, fill});
}

Value CenterCropPad(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  const Dims sizes = b.ToSizes(n.Input(1));
  const Axes axes = ListedAxes(b, n.Ints("axes", AxisRange(0, b.rank(x))),
                               b.rank(x), sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - b.dim(x, axes[i]);
    const Dim before =
        IfNegative(growth, 0 - FloorDiv(0 - growth, 2), FloorDiv(growth, 2));
    x = PadAxis(b, x, axes[i], before, growth - before);
  }
  return x;
}

Dim BlockSize(Builder& b, NodeView& n) {
  const int64_t size = n.Int("blocksize");
  if (size < 1) b.Fail(Invalid("attribute \"blocksize\" must be positive"));
  return size;
}

Value DepthToSpace(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim block = BlockSize(b, n);
  if (!CheckRank(b, x, 4, 4)) return {};
  const Dims d = b.dims(x);
  const Dim depth = FloorDiv(d[1], block * block);
  const Value moved =
      n.Choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
          ? b.Transpose(b.Reshape(x, {d[0], block, block, depth, d[2], d[3]}),
                        {0, 3, 4, 1, 5, 2})
          : b.Transpose(b.Reshape(x, {d[0], depth, block, block, d[2], d[3]}),
                        {0, 1, 4, 2, 5, 3});
  return b.Reshape(moved, {d[0], depth, d[2] * block, d[3] * block});
}

Value SpaceToDepth(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dim block = BlockSize(b, n);
  if (!CheckRank(b, x, 4, 4)) return {};
  const Dims d = b.dims(x);
  const Dim height = FloorDiv(d[2], block);
  const Dim width = FloorDiv(d[3], block);
  const Value moved = b.Transpose(
      b.Reshape(x, {d[0], d[1], height, block, width, block}),
      n.Choice<Axes>(
          "mode", {{"DCR", {0, 3, 5, 1, 2, 4}}, {"CRD", {0, 1, 3, 5, 2, 4}}}));
  return b.Reshape(moved, {d[0], d[1] * block * block, height, width});
}

Value Trilu(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (!CheckRank(b, x, 2)) return {};
  Value diagonal = Positions(b, b.dim(x, -2), 0, 2);
  if (n.OptionalInput(1).valid()) {
    // The extremes of i64 would overflow.
    diagonal = b.Add(diagonal, b.Apply(UnaryKind::kClamp, n.ScalarInput(1),
                                       -kMaxElements, kMaxElements));
  }
  const Value columns = Positions(b, b.dim(x, -1), 1, 2);
  const Value dropped = n.Flag("upper", true) ? Less(b, columns, diagonal)
                                              : Less(b, diagonal, columns);
  return b.Select(dropped, b.ScalarLike(x, 0), x);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CenterCropPad", CenterCropPad},
    {"Concat", Join},
    {"DepthToSpace", DepthToSpace},
    {"Expand", Broadcast},
    {"Pad", Pad},
    {"Slice", Slice},
    {"SpaceToDepth", SpaceToDepth},
    {"Split", Split},
    {"Tile", Tile},
    {"Transpose", Transpose},
    {"Trilu", Trilu},
});

}  // namespace

Operators MovementOperators() { return kOperators; }

}  // namespace inferry::onnx_import
