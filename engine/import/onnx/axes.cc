#include "engine/import/onnx/axes.h"

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"

namespace inferry::onnx_import {

Axes ListedAxes(Builder& b, const std::optional<Shape>& axes, int rank,
                size_t count) {
  const Shape listed = axes ? *axes : AxisRange(0, static_cast<int64_t>(count));
  b.Fail(ResolveAxes(listed, rank).status());
  if (listed.size() != count) {
    b.Fail(
        Invalid("expected values for ", listed.size(), " axes, not ", count));
  }
  if (!b.status().ok()) return {};
  Axes resolved;
  for (const int64_t axis : listed)
    resolved.push_back(*ResolveAxis(axis, rank));
  return resolved;
}

bool IsRunTimeList(const Builder& b, Value value) {
  return !b.constant(value) && !ConstantShape(b.KnownElements(value));
}

RunTimeAxes::RunTimeAxes(Builder& b, Value axes, int rank)
    : b_(b), rank_(rank) {
  axes = FlattenFrom(b, b.Cast(axes, DType::kI64), 0);
  const Value all = Positions(b, rank, 0, 1);
  axes = b.Select(Less(b, axes, b.ScalarLike(axes, 0)), Shifted(b, axes, rank),
                  axes);
  const Value named =
      Reduce(b, ReduceKind::kMax, Equal(b, Unsqueeze(b, axes, {1}), all), {0});
  const Value distinct =
      Reduce(b, ReduceKind::kSum, b.Cast(named, DType::kI64), {1});
  axes_ = Checked(b, axes, Equal(b, distinct, b.FromSizes(b.dims(axes))),
                  absl::StrCat("the axes must be distinct, and from ", -rank,
                               " to ", rank - 1));
}

Value RunTimeAxes::Spread(Value values, Value others) const {
  return b_.Emit(
      op::ScatterElements{0},
      {Expand(b_, others, {rank_}), axes_,
       Expand(b_, b_.Cast(values, b_.dtype(others)), b_.dims(axes_))});
}

Value RunTimeAxes::Flags() const {
  return Spread(b_.Scalar(DType::kBool, 1), b_.Scalar(DType::kBool, 0));
}

Value RunTimeAxes::Unlisted() const {
  const Values first =
      b_.EmitAll(op::TopK{0, rank_ - b_.dim(axes_, 0), false}, {Flags()});
  return first.size() == 2 ? first[1] : Value{};
}

Dims RunTimeAxes::Without(const Dims& dims) const {
  return b_.ToSizes(Gather(b_, b_.FromSizes(dims), Unlisted(), 0));
}

Dims RunTimeAxes::Around(const Dims& dims) const {
  const Value all = Positions(b_, rank_, 0, 1);
  const Value axis = b_.Reshape(axes_, {1});
  Values products;
  for (const Value taken :
       {Less(b_, all, axis), Equal(b_, all, axis), Less(b_, axis, all)}) {
    products.push_back(Reduce(
        b_, ReduceKind::kProduct,
        b_.Select(taken, b_.FromSizes(dims), b_.ScalarLike(all, 1)), {0}));
  }
  Dims sizes = b_.ToSizes(Concat(b_, products, 0));
  sizes.resize(3);
  return sizes;
}

}  // namespace inferry::onnx_import
