#include "engine/import/mxnet/boxes.h"

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/tensor/convert.h"

namespace inferry::mxnet_import {

Value Columns(Builder& b, Value x, int64_t first, const Dim& count) {
  return SliceAxis(b, x, -1, first, count);
}

Value Numbers(Builder& b, Value like, const std::vector<double>& numbers) {
  return b.Constant(MakeTensor(b.dtype(like), {std::ssize(numbers)}, numbers));
}

CentreAndSize SplitCentres(Builder& b, Value centres) {
  return {Columns(b, centres, 0, 2), Columns(b, centres, 2, 2)};
}

CentreAndSize FromCorners(Builder& b, Value corners) {
  const Value low = Columns(b, corners, 0, 2);
  const Value high = Columns(b, corners, 2, 2);
  return {Scaled(b, b.Add(low, high), 0.5), b.Sub(high, low)};
}

Value ToCorners(Builder& b, const CentreAndSize& boxes) {
  const Value half = Scaled(b, boxes.size, 0.5);
  return Concat(b, {b.Sub(boxes.centre, half), b.Add(boxes.centre, half)}, -1);
}

CentreAndSize ApplyDeltas(Builder& b, const CentreAndSize& anchors,
                          Value deltas, double max_exponent) {
  Value exponent = Columns(b, deltas, 2, 2);
  if (max_exponent > 0) {
    exponent =
        b.Apply(BinaryKind::kMin, exponent, b.ScalarLike(deltas, max_exponent));
  }
  return {b.Add(b.Mul(Columns(b, deltas, 0, 2), anchors.size), anchors.centre),
          b.Mul(b.Apply(UnaryKind::kExp, exponent), anchors.size)};
}

Value RowsAt(Builder& b, Value table, Value places) {
  return b.Emit(op::GatherNd{1}, {table, Unsqueeze(b, places, {2})});
}

Value MoveToFront(Builder& b, Value table, Value keep) {
  // One spare place takes the rows that go, and one spare row fills the end.
  const Dim rows = b.dim(table, 1);
  const Value spare = SizeScalar(b, rows);
  const Value kept_so_far =
      b.Emit(op::CumulativeSum{1}, {b.Cast(keep, DType::kI64)});
  const Value sources =
      b.Emit(op::ScatterElements{1},
             {Expand(b, spare, {b.dim(table, 0), rows + 1}),
              b.Select(keep, Shifted(b, kept_so_far, -1), spare),
              Expand(b, Positions(b, rows, 1, 2), b.dims(keep))});
  return RowsAt(b, PadWith(b, table, {0, 0, 0}, {0, 1, 0}, -1),
                SliceAxis(b, sources, 1, 0, rows));
}

}  // namespace inferry::mxnet_import
