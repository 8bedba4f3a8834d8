// Operators that read or write elements at places that are data.

#include <array>
#include <limits>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"

namespace inferry::tflite_import {
namespace {

Value SizeOfAxis(Builder& b, Value x, int axis) {
  return b.Reshape(b.FromSizes({b.dim(x, axis)}), {});
}

// A quantized table with one scale stays small: only its rows become floats.
Value GatherFrom(Builder& b, NodeView& n, int table, Value indices,
                 int64_t axis) {
  const TensorDef& def = n.InputDef(table);
  if (def.scales.size() == 1 && IsFloat(n.OutputDef().dtype))
    return ToNumbers(b, Gather(b, n.Stored(table), indices, axis), def);
  return Gather(b, n.Input(table), indices, axis);
}

Value EmbeddingLookup(Builder& b, NodeView& n) {
  return GatherFrom(b, n, 1, n.Stored(0), 0);
}

Value GatherAlong(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::GatherOptions>(n);
  const Value indices = n.Indices(1);
  int64_t shared = options.batch_dims();
  if (shared < 0) shared += b.rank(indices);
  if (shared == 0) return GatherFrom(b, n, 0, indices, options.axis());
  const Value x = n.Input(0);
  const int axis = ResolveAxis(options.axis(), b.rank(x)).value_or(-1);
  if (shared < 0 || shared > axis || shared > b.rank(indices))
    return b.Fail(Invalid("batch_dims and axis do not fit the inputs"));
  // As [batch, outer, picked, inner], where only the third axis differs.
  const Dims dims = b.dims(x);
  const Dims picks = b.dims(indices);
  Dims flat = {Product(dims, 0, shared), Product(dims, shared, axis),
               dims[axis], Product(dims, axis + 1, dims.size())};
  const Value data = b.Reshape(x, flat);
  flat[2] = Product(picks, shared, picks.size());
  const Value places =
      Expand(b, b.Reshape(indices, {flat[0], 1, flat[2], 1}), flat);
  Dims result(dims.begin(), dims.begin() + axis);
  result.insert(result.end(), picks.begin() + shared, picks.end());
  result.insert(result.end(), dims.begin() + axis + 1, dims.end());
  return b.Reshape(b.Emit(op::GatherElements{2}, {data, places}), result);
}

Value GatherNd(Builder& b, NodeView& n) {
  return b.Emit(op::GatherNd{0}, {n.Input(0), n.Indices(1)});
}

Value ScatterNd(Builder& b, NodeView& n) {
  const Value zeros = Expand(b, n.ZeroLike(1), n.Sizes(2));
  return b.Emit(op::ScatterNd{ReduceKind::kSum},
                {zeros, n.Indices(0), n.Input(1)});
}

Value SparseToDense(Builder& b, NodeView& n) {
  Value places = n.Indices(0);
  if (b.rank(places) < 2)
    places = b.Reshape(places, {Product(b.dims(places)), 1});
  return b.Emit(op::ScatterNd{}, {Expand(b, n.Input(3), n.Sizes(1)), places,
                                  Expand(b, n.Input(2), {b.dim(places, 0)})});
}

Value OneHot(Builder& b, NodeView& n) {
  const int rank = b.rank(n.Stored(0)) + 1;
  const absl::StatusOr<int> axis =
      ResolveAxis(OptionsOf<schema::OneHotOptions>(n).axis(), rank);
  if (!axis.ok()) return b.Fail(axis.status());
  return b.Select(Equal(b, Unsqueeze(b, n.Indices(0), {*axis}),
                        Positions(b, n.Sizes(1, 1)[0], *axis, rank)),
                  n.Input(2), n.Input(3));
}

Value Where(Builder& b, NodeView& n) {
  return b.Transpose(b.Emit(op::NonZero{Dim::Symbol("found")}, {n.Input(0)}),
                     {1, 0});
}

// Each start is moved back as far as the update needs to fit.
Value UpdateSlice(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value update = n.Input(1);
  const int rank = b.rank(x);
  if (!CheckRank(b, update, rank, rank)) return {};
  const Value starts = b.Reshape(n.Indices(2), {rank});
  Value moved = update;
  Value is_inside = b.Scalar(DType::kBool, 1);
  for (int i = 0; i < rank; ++i) {
    if (b.dim(x, i) == b.dim(update, i)) continue;
    const Value last = Shifted(b, SizeOfAxis(b, update, i), -1);
    const Value start =
        b.Apply(BinaryKind::kMin, Relu(b, SliceAxis(b, starts, 0, i, 1)),
                b.Sub(SizeOfAxis(b, x, i), SizeOfAxis(b, update, i)));
    const Value offsets = b.Sub(Positions(b, b.dim(x, i), 0, 1), start);
    const Value nearest = b.Apply(BinaryKind::kMin, Relu(b, offsets), last);
    if (b.dim(update, i) != 1) moved = Gather(b, moved, nearest, i);
    is_inside =
        b.Mul(is_inside, AlongAxis(b, Equal(b, offsets, nearest), x, i));
  }
  return b.Select(is_inside, moved, x);
}

Value ReverseSequences(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::ReverseSequenceOptions>(n);
  const Value x = n.Input(0);
  const absl::StatusOr<int> time = ResolveAxis(options.seq_dim(), b.rank(x));
  if (!time.ok()) return b.Fail(time.status());
  const Value steps = Positions(b, b.dim(x, *time), *time, b.rank(x));
  const Value lengths = AlongAxis(b, n.Indices(1), x, options.batch_dim());
  const Value sources = b.Select(Less(b, steps, lengths),
                                 b.Sub(Shifted(b, lengths, -1), steps), steps);
  return b.Emit(op::GatherElements{*time}, {x, Expand(b, sources, b.dims(x))});
}

Value IsDiagonal(Builder& b, const Dim& rows, const Dim& columns) {
  return Equal(b, Positions(b, rows, 0, 2), Positions(b, columns, 1, 2));
}

Value Diagonal(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  return b.Select(IsDiagonal(b, b.dim(x, -1), b.dim(x, -1)),
                  Unsqueeze(b, x, {-1}), n.ZeroLike(0));
}

Value SetDiagonal(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Value diagonal = n.Input(1);
  const Dim rows = b.dim(x, -2);
  const Value column =
      PadAxis(b, diagonal, b.rank(diagonal) - 1, 0, rows - b.dim(diagonal, -1));
  return b.Select(IsDiagonal(b, rows, b.dim(x, -1)), Unsqueeze(b, column, {-1}),
                  x);
}

// Rows with a negative id go to a spare segment, which is dropped.
Value CombineSegments(Builder& b, NodeView& n, ReduceKind kind, double empty,
                      const Dim& count) {
  const Value x = n.Input(0);
  const Value ids = n.Indices(1);
  if (!CheckRank(b, x, b.rank(ids))) return {};
  Dims dims = b.dims(x);
  dims.erase(dims.begin(), dims.begin() + b.rank(ids));
  dims.insert(dims.begin(), count + 1);
  const Value places = Relu(b, Shifted(b, Unsqueeze(b, ids, {-1}), 1));
  const Value all =
      b.Emit(op::ScatterNd{kind},
             {Expand(b, b.ScalarLike(x, empty), dims), places, x});
  return SliceAxis(b, all, 0, 1, count);
}

Value SegmentSum(Builder& b, NodeView& n) {
  const Dims last = b.ToSizes(Reduce(b, ReduceKind::kMax, n.Indices(1), {0}));
  if (last.size() != 1) return b.Fail(Invalid("expected a vector of ids"));
  return CombineSegments(b, n, ReduceKind::kSum, 0, last[0] + 1);
}

template <ReduceKind kKind>
Value UnsortedSegments(Builder& b, NodeView& n) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  double empty = kKind == ReduceKind::kProduct ? 1 : 0;
  if (kKind == ReduceKind::kMin) empty = kLargest;
  if (kKind == ReduceKind::kMax) empty = -kLargest;
  return CombineSegments(b, n, kKind, empty, n.Sizes(2, 1)[0]);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"DYNAMIC_UPDATE_SLICE", UpdateSlice, Handling::kJoins},
    {"EMBEDDING_LOOKUP", EmbeddingLookup, Handling::kCopies},
    {"GATHER", GatherAlong, Handling::kCopies},
    {"GATHER_ND", GatherNd, Handling::kCopies},
    {"MATRIX_DIAG", Diagonal, Handling::kCopies},
    {"MATRIX_SET_DIAG", SetDiagonal, Handling::kJoins},
    {"ONE_HOT", OneHot},
    {"REVERSE_SEQUENCE", ReverseSequences, Handling::kCopies},
    {"SCATTER_ND", ScatterNd},
    {"SEGMENT_SUM", SegmentSum},
    {"SPARSE_TO_DENSE", SparseToDense},
    {"UNSORTED_SEGMENT_MAX", UnsortedSegments<ReduceKind::kMax>},
    {"UNSORTED_SEGMENT_MIN", UnsortedSegments<ReduceKind::kMin>},
    {"UNSORTED_SEGMENT_PROD", UnsortedSegments<ReduceKind::kProduct>},
    {"UNSORTED_SEGMENT_SUM", UnsortedSegments<ReduceKind::kSum>},
    {"WHERE", Where},
});

}  // namespace

Operators IndexingOperators() { return kOperators; }

}  // namespace inferry::tflite_import
