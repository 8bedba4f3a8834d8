// Small steps that importers share. Errors stick to the builder.

#ifndef ENGINE_GRAPH_IDIOMS_H_
#define ENGINE_GRAPH_IDIOMS_H_

#include <cstdint>
#include <optional>

#include "engine/graph/builder.h"

namespace inferry {

// begin, begin + 1, ..., end - 1.
Shape AxisRange(int64_t begin, int64_t end);
// Fails unless the rank of `x` is from `lowest` to `highest`.
bool CheckRank(Builder& b, Value x, int lowest, int highest = kMaxRank);

// The value of a constant with one element.
std::optional<double> SingleConstant(const Builder& b, Value value);

// x * factor and x + offset, with no operation for 1 or 0.
Value Scaled(Builder& b, Value x, double factor);
Value Shifted(Builder& b, Value x, double offset);
Value Less(Builder& b, Value left, Value right);
Value Equal(Builder& b, Value left, Value right);
// 16-bit floats as f32, for steps that would overflow or lose too much.
Value Widened(Builder& b, Value x);

// The size that a reshape's -1 stands for, beside its other `parts`.
Dim RemainingSize(Dims whole, const Dims& parts);
// `x` with all axes from `axis` on, which is not negative, made one.
Value FlattenFrom(Builder& b, Value x, int axis);
Value Reverse(Builder& b, Value x, int64_t axis);
// Zeros around one axis; a negative amount crops.
Value PadAxis(Builder& b, Value x, int axis, const Dim& before,
              const Dim& after);
// i64 0, 1, ... along `axis` of `rank` axes; the others have size 1.
Value Positions(Builder& b, const Dim& count, int axis, int rank);
// The i64 index of the first largest or smallest value, keeping the axis.
Value IndexOfExtreme(Builder& b, Value x, int axis, bool largest);

}  // namespace inferry

#endif  // ENGINE_GRAPH_IDIOMS_H_
