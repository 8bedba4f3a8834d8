// Steps that the detection operators share. A box is four numbers on the last
// axis, and a table is [pictures, rows, columns]. Errors stick to the builder.

#ifndef ENGINE_IMPORT_MXNET_BOXES_H_
#define ENGINE_IMPORT_MXNET_BOXES_H_

#include <cstdint>
#include <vector>

#include "engine/graph/builder.h"

namespace inferry::mxnet_import {

// Part of the last axis.
Value Columns(Builder& b, Value x, int64_t first, const Dim& count = 1);
// A constant vector with the element type of `like`.
Value Numbers(Builder& b, Value like, const std::vector<double>& numbers);

// Each is a pair of x and y.
struct CentreAndSize {
  Value centre;
  Value size;
};
CentreAndSize SplitCentres(Builder& b, Value centres);
CentreAndSize FromCorners(Builder& b, Value corners);
Value ToCorners(Builder& b, const CentreAndSize& boxes);

// Moves each anchor by its first two deltas, in units of its size, and scales
// it by the exponential of the other two, which `max_exponent` caps if above 0.
CentreAndSize ApplyDeltas(Builder& b, const CentreAndSize& anchors,
                          Value deltas, double max_exponent = 0);

// The rows of `table` at i64 places[pictures, count].
Value RowsAt(Builder& b, Value table, Value places);
// The rows that bool keep[pictures, rows] marks, in order, then rows of -1.
Value MoveToFront(Builder& b, Value table, Value keep);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_BOXES_H_
