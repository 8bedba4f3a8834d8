#include "engine/import/mxnet/idioms.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"

namespace inferry::mxnet_import {

Value AtLeastVector(Builder& b, Value x) { return b.WithRank(x, 1); }

Value DropReducedAxes(Builder& b, NodeView& n, Value x, const Shape& axes) {
  return n.Flag("keepdims") ? x : AtLeastVector(b, Squeeze(b, x, axes));
}

Value SizeScalar(Builder& b, const Dim& size, DType dtype) {
  return b.Cast(b.Reshape(b.FromSizes({size}), {}), dtype);
}

Value Filled(Builder& b, DType dtype, const Dims& dims, double value) {
  return Expand(b, b.Scalar(dtype, value), dims);
}

Value SwapAxes(Builder& b, Value x, int64_t first, int64_t second) {
  const absl::StatusOr<int> one = ResolveAxis(first, b.rank(x));
  const absl::StatusOr<int> other = ResolveAxis(second, b.rank(x));
  if (!one.ok()) return b.Fail(one.status());
  if (!other.ok()) return b.Fail(other.status());
  Axes order(b.rank(x));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[*one], order[*other]);
  return b.Transpose(x, order);
}

Value IsTrue(Builder& b, Value x) { return b.Cast(x, DType::kBool); }

Value CubeRoot(Builder& b, Value x) {
  return b.Mul(b.Apply(UnaryKind::kSign, x),
               b.Apply(BinaryKind::kPow, b.Apply(UnaryKind::kAbs, x),
                       b.ScalarLike(x, 1.0 / 3)));
}

Value ClippedIndices(Builder& b, Value indices, const Dim& size) {
  return b.Apply(BinaryKind::kMin, Relu(b, b.Cast(indices, DType::kI64)),
                 SizeScalar(b, size - 1));
}

bool CheckSize(Builder& b, const char* what, const Dim& actual,
               const Dim& expected) {
  if (actual.is_constant() && expected.is_constant() && actual != expected) {
    b.Fail(
        Invalid(what, " is ", actual.value(), "; expected ", expected.value()));
  }
  return b.status().ok();
}

Value ShapedAs(Builder& b, NodeView& n, Value x, Value y) {
  if (n.follows_inferred_size()) return y;
  const std::string fault = absl::StrCat(n.op(), " needs equal shapes");
  bool differs = b.rank(x) != b.rank(y);
  // Sizes of which a run may make one 1, and the other not.
  Dims left;
  Dims right;
  for (int axis = 0; axis < b.rank(x) && !differs; ++axis) {
    const Dim one = b.dim(x, axis);
    const Dim other = b.dim(y, axis);
    if (one == other) continue;
    differs = one.is_constant() && other.is_constant();
    if (axis == 0 || std::min(one.lowest(), other.lowest()) > 1) continue;
    left.push_back(one);
    right.push_back(other);
  }
  if (differs) {
    return b.Fail(Invalid(fault, ", not ", ToString(b.type(x)), " and ",
                          ToString(b.type(y))));
  }
  if (left.empty()) return y;
  return Checked(b, y, Equal(b, b.FromSizes(left), b.FromSizes(right)), fault);
}

int64_t PositiveInt(NodeView& n, const char* name,
                    std::optional<int64_t> otherwise) {
  const int64_t value = n.Int(name, otherwise);
  if (value < 1) n.Refuse(name, "at least 1");
  return std::max<int64_t>(value, 1);
}

Shape WindowNumbers(NodeView& n, const char* name, size_t count,
                    int64_t lowest) {
  Shape numbers = n.Ints(name);
  if (numbers.size() == count &&
      std::ranges::all_of(numbers, [&](int64_t i) { return i >= lowest; })) {
    return numbers;
  }
  // MXNet's own defaults and checks ask for zeros on more axes than there are.
  if (!numbers.empty() && (lowest != 0 || numbers != Shape(numbers.size(), 0)))
    n.Refuse(name, absl::StrCat(count, " numbers of at least ", lowest));
  numbers.assign(count, lowest);
  return numbers;
}

Window WindowOf(NodeView& n) {
  size_t rank = n.Ints("kernel").size();
  if (rank < 1 || rank > 3) {
    n.Refuse("kernel", "1 to 3 sizes");
    rank = 1;
  }
  const Dims pads = ToDims(WindowNumbers(n, "pad", rank, 0));
  return {WindowNumbers(n, "kernel", rank, 1),
          WindowNumbers(n, "stride", rank, 1),
          WindowNumbers(n, "dilate", rank, 1), pads, pads};
}

bool HasChannelsLast(NodeView& n) {
  return n.Choice<bool>("layout", {{"NCW", false},
                                   {"NCHW", false},
                                   {"NCDHW", false},
                                   {"NWC", true},
                                   {"NHWC", true},
                                   {"NDHWC", true}});
}

}  // namespace inferry::mxnet_import
