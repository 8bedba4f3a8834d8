#include "engine/graph/idioms.h"

#include <algorithm>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/tensor/convert.h"

namespace inferry {

Shape AxisRange(int64_t begin, int64_t end) {
  Shape axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

bool CheckRank(Builder& b, Value x, int lowest, int highest) {
  if (b.rank(x) < lowest || b.rank(x) > highest) {
    b.Fail(Invalid("expected a tensor of rank ", lowest,
                   highest == lowest ? "" : absl::StrCat(" to ", highest),
                   ", not ", ToString(b.type(x))));
  }
  return b.status().ok();
}

std::optional<double> SingleConstant(const Builder& b, Value value) {
  const std::optional<Tensor> tensor = b.constant(value);
  if (!tensor || tensor->size() != 1) return std::nullopt;
  return ToVector<double>(*tensor)[0];
}

Value Scaled(Builder& b, Value x, double factor) {
  return factor == 1 ? x : b.Mul(x, b.ScalarLike(x, factor));
}

Value Shifted(Builder& b, Value x, double offset) {
  return offset == 0 ? x : b.Add(x, b.ScalarLike(x, offset));
}

Value Less(Builder& b, Value left, Value right) {
  return b.Apply(BinaryKind::kLess, left, right);
}

Value Equal(Builder& b, Value left, Value right) {
  return b.Apply(BinaryKind::kEqual, left, right);
}

Value Widened(Builder& b, Value x) {
  const bool narrow = b.dtype(x) == DType::kF16 || b.dtype(x) == DType::kBF16;
  return narrow ? b.Cast(x, DType::kF32) : x;
}

// Cancelling first keeps the quotient simple, and defined when a size is 0.
Dim RemainingSize(Dims whole, const Dims& parts) {
  Dim divisor = 1;
  for (const Dim& part : parts) {
    const auto same = std::find(whole.begin(), whole.end(), part);
    if (same != whole.end()) {
      whole.erase(same);
    } else {
      divisor = divisor * part;
    }
  }
  return FloorDiv(Product(whole), divisor);
}

Value FlattenFrom(Builder& b, Value x, int axis) {
  if (!CheckRank(b, x, axis)) return {};
  Dims dims = b.dims(x);
  const Dim rest = Product(dims, axis, dims.size());
  dims.resize(axis);
  dims.push_back(rest);
  return b.Reshape(x, dims);
}

Value Reverse(Builder& b, Value x, int64_t axis) {
  const Dim size = b.dim(x, axis);
  return size == 1 ? x : SliceAxis(b, x, axis, size - 1, size, -1);
}

Value PadAxis(Builder& b, Value x, int axis, const Dim& before,
              const Dim& after) {
  const Dim size = b.dim(x, axis) + before + after;
  if (!b.status().ok()) return {};
  Dims front(b.rank(x), 0);
  Dims back = front;
  front[axis] = Max(before, 0);
  back[axis] = Max(after, 0);
  return SliceAxis(b, PadWith(b, x, front, back, 0), axis, Max(0 - before, 0),
                   size);
}

Value Positions(Builder& b, const Dim& count, int axis, int rank) {
  if (!b.status().ok()) return {};
  Dims dims(rank, 1);
  dims[axis] = count;
  return b.Reshape(b.Emit(op::Iota{count}, {}), dims);
}

Value IndexOfExtreme(Builder& b, Value x, int axis, bool largest) {
  const Values best = b.EmitAll(op::TopK{axis, 1, largest}, {x});
  return best.size() == 2 ? best[1] : Value{};
}

}  // namespace inferry
