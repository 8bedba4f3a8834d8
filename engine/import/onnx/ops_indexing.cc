// Operators that take or give indices.

#include <algorithm>
#include <array>
#include <limits>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"
#include "engine/import/onnx/plain_gather.h"

namespace inferry::onnx_import {
namespace {

Value Indices(Builder& b, NodeView& n) {
  const Value indices = n.Input(1);
  if (IsInteger(b.dtype(indices))) return b.Cast(indices, DType::kI64);
  return b.Fail(
      Invalid("indices must be integers, not ", ToString(b.type(indices))));
}

int DataAxis(Builder& b, NodeView& n) {
  return n.Axis("axis", 0, b.rank(n.Input(0)));
}

Value GatherSlices(Builder& b, NodeView& n) {
  const int axis = DataAxis(b, n);
  const Value plain =
      axis == 0 ? PlainGather(b, n.Input(0), n.Input(1)) : Value{};
  return plain.valid() ? plain : Gather(b, n.Input(0), n.Input(1), axis);
}

Value GatherElements(Builder& b, NodeView& n) {
  return b.Emit(op::GatherElements{DataAxis(b, n)},
                {n.Input(0), Indices(b, n)});
}

Value GatherNd(Builder& b, NodeView& n) {
  const Value data = n.Input(0);
  const Value indices = Indices(b, n);
  const int batch_axes = n.Axis("batch_dims", 0, b.rank(data));
  const Value plain =
      batch_axes == 0 ? PlainGatherNd(b, data, indices) : Value{};
  return plain.valid() ? plain
                       : b.Emit(op::GatherNd{batch_axes}, {data, indices});
}

// Each value is divided by the size of its group before the sum is taken, which
// could otherwise overflow. Integers round down.
template <typename Scatter>
Value ScatteredMean(Builder& b, NodeView& n, Scatter add, const Op& gather) {
  add.combine = ReduceKind::kSum;
  const DType dtype = b.dtype(n.Input(0));
  if (dtype == DType::kBool) return b.Fail(Invalid("booleans have no mean"));
  DType wide = IsFloat(dtype) ? DType::kF64 : DType::kI64;
  if (dtype == DType::kU64) wide = dtype;
  const Value data = b.Cast(n.Input(0), wide);
  const Value indices = Indices(b, n);
  const Value updates = b.Cast(n.Input(2), wide);
  const Value one = b.Scalar(wide, 1);
  const Value counts = b.Emit(add, {Expand(b, one, b.dims(data)), indices,
                                    Expand(b, one, b.dims(updates))});
  const Value divisors = b.Emit(gather, {counts, indices});
  const auto total = [&](BinaryKind kind) {
    return b.Emit(add, {b.Apply(kind, data, counts), indices,
                        b.Apply(kind, updates, divisors)});
  };
  const Value mean = total(BinaryKind::kDiv);
  if (IsFloat(dtype)) return b.Cast(mean, dtype);
  const Value rest = total(BinaryKind::kRemainder);
  const Value whole = b.Sub(rest, b.Apply(BinaryKind::kMod, rest, counts));
  return b.Cast(b.Add(mean, b.Div(whole, counts)), dtype);
}

// `gather` reads the places that `scatter` writes.
template <typename Scatter>
Value Scattered(Builder& b, NodeView& n, Scatter scatter, const Op& gather) {
  scatter.combine = n.Choice<std::optional<ReduceKind>>(
      "reduction", {{"none", std::nullopt},
                    {"add", ReduceKind::kSum},
                    {"mul", ReduceKind::kProduct},
                    {"min", ReduceKind::kMin},
                    {"max", ReduceKind::kMax},
                    {"mean", ReduceKind::kMean}});
  if (scatter.combine == ReduceKind::kMean)
    return ScatteredMean(b, n, scatter, gather);
  return b.Emit(scatter, {n.Input(0), Indices(b, n), n.Input(2)});
}

Value ScatterElements(Builder& b, NodeView& n) {
  const int axis = DataAxis(b, n);
  return Scattered(b, n, op::ScatterElements{axis}, op::GatherElements{axis});
}

Value ScatterNd(Builder& b, NodeView& n) {
  return Scattered(b, n, op::ScatterNd{}, op::GatherNd{0});
}

Value CoordinatesOfNonZero(Builder& b, Value x) {
  return b.Emit(op::NonZero{Dim::Symbol("found")}, {x});
}

// A scalar has no coordinates, so its result has no rows.
Value NonZero(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return SliceAxis(b, CoordinatesOfNonZero(b, b.WithRank(x, 1)), 0, 0,
                   b.rank(x));
}

Value Compress(Builder& b, NodeView& n) {
  const Value x = n.Has("axis") ? n.Input(0) : FlattenFrom(b, n.Input(0), 0);
  if (!CheckRank(b, n.Input(1), 1, 1)) return {};
  return Gather(b, x, Squeeze(b, CoordinatesOfNonZero(b, n.Input(1)), {0}),
                n.Int("axis", 0));
}

Value OneHot(Builder& b, NodeView& n) {
  Value indices = b.Cast(n.Input(0), DType::kI64);
  const Dims depth = b.ToSizes(n.ScalarInput(1));
  const Value values = b.Reshape(n.Input(2), {2});
  const int rank = b.rank(indices) + 1;
  const int axis = n.Axis("axis", -1, rank);
  if (!n.ok()) return {};
  indices = Unsqueeze(b, indices, {axis});
  // Only since opset 11 does a negative index count from the end.
  if (n.opset() >= 11) {
    indices = b.Select(Less(b, indices, b.ScalarLike(indices, 0)),
                       b.Add(indices, b.FromSizes(depth)), indices);
  }
  return b.Select(Equal(b, indices, Positions(b, depth[0], axis, rank)),
                  SliceAxis(b, values, 0, 1, 1), SliceAxis(b, values, 0, 0, 1));
}

Value ReverseSequence(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const int batch_axis = n.Axis("batch_axis", 1, b.rank(x));
  const int time_axis = n.Axis("time_axis", 0, b.rank(x));
  const Value lengths = AlongAxis(b, Indices(b, n), x, batch_axis);
  const Value times = Positions(b, b.dim(x, time_axis), time_axis, b.rank(x));
  const Value sources = b.Select(Less(b, times, lengths),
                                 b.Sub(Shifted(b, lengths, -1), times), times);
  return b.Emit(op::GatherElements{time_axis},
                {x, Expand(b, sources, b.dims(x))});
}

Value TopK(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims k = n.Has("k") ? Dims{n.Int("k")} : b.ToSizes(n.ScalarInput(1));
  const int axis = n.Axis("axis", -1, b.rank(x));
  n.Ignore({"sorted"});  // Sorted is one of the orders allowed without it.
  if (!n.ok()) return {};
  const Values best =
      b.EmitAll(op::TopK{axis, k[0], n.Flag("largest", true)}, {x});
  if (!n.ok()) return {};
  n.SetOutput(1, best[1]);
  return best[0];
}

Value CornersOf(Builder& b, Value centred) {
  const Value centres = SliceAxis(b, centred, -1, 0, 2);
  const Value halves = Scaled(b, SliceAxis(b, centred, -1, 2, 2), 0.5);
  return Concat(b, {b.Sub(centres, halves), b.Add(centres, halves)}, -1);
}

Value NonMaxSuppression(Builder& b, NodeView& n) {
  const auto limit = [&](int index, DType dtype, double otherwise) {
    const Value given = n.OptionalInput(index);
    return given.valid() && b.dims(given) != Dims{0}
               ? b.Cast(n.ScalarInput(index), dtype)
               : b.Scalar(dtype, otherwise);
  };
  return b.Emit(
      op::NonMaxSuppression{Dim::Symbol("kept")},
      {n.Flag("center_point_box") ? CornersOf(b, n.Input(0)) : n.Input(0),
       n.Input(1), limit(2, DType::kI64, 0), limit(3, DType::kF32, 0),
       limit(4, DType::kF32, -std::numeric_limits<double>::infinity())});
}

Value TensorScatter(Builder& b, NodeView& n) {
  const Value cache = n.Input(0);
  const Value update = n.Input(1);
  const int axis = n.Axis("axis", -2, b.rank(cache));
  if (axis == 0) b.Fail(Invalid("attribute \"axis\" must not be the batch"));
  Value places = Positions(b, b.dim(update, axis), axis, b.rank(cache));
  if (n.OptionalInput(2).valid())
    places = b.Add(places, AlongAxis(b, n.Input(2), cache, 0));
  if (n.Choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    places =
        b.Apply(BinaryKind::kMod, places, b.FromSizes({b.dim(cache, axis)}));
  }
  return b.Emit(op::ScatterElements{axis},
                {cache, Expand(b, places, b.dims(update)), update});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Compress", Compress},
    {"Gather", GatherSlices},
    {"GatherElements", GatherElements},
    {"GatherND", GatherNd},
    {"NonMaxSuppression", NonMaxSuppression},
    {"NonZero", NonZero},
    {"OneHot", OneHot},
    {"ReverseSequence", ReverseSequence},
    {"Scatter", ScatterElements},
    {"ScatterElements", ScatterElements},
    {"ScatterND", ScatterNd},
    {"TensorScatter", TensorScatter},
    {"TopK", TopK},
});

}  // namespace

Operators IndexingOperators() { return kOperators; }

}  // namespace inferry::onnx_import
