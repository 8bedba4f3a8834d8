// Operators that keep the elements and their order.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/specialization.h"
#include "engine/import/onnx/axes.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

Value Identity(Builder& /*b*/, NodeView& n) { return n.Input(0); }

Value Dropout(Builder& b, NodeView& n) {
  Value x = n.Input(0);
  n.Ignore({"ratio", "seed"});
  if (n.OptionalInput(2).valid() && SingleConstant(b, n.Input(2)) != 0.0) {
    Value idle = Not(b, n.Input(2));
    if (n.OptionalInput(1).valid()) idle = b.Add(idle, Not(b, n.Input(1)));
    constexpr const char* kRefusal = "training_mode is not supported";
    if (SingleConstant(b, idle) == 0.0) return b.Fail(Unsupported(kRefusal));
    x = Checked(b, x, idle, kRefusal);
  }
  const DType mask = n.opset() < 10 ? b.dtype(x) : DType::kBool;
  if (n.output_count() > 1)
    n.SetOutput(1, Expand(b, b.Scalar(mask, 1), b.dims(x)));
  return x;
}

// Whether `size` is read at run time, and may turn out to be 0 or -1.
bool MayBeShorthand(const Dim& size, const Dims& from) {
  return size.HasSignedSymbol() && size.lowest() < 0 &&
         std::find(from.begin(), from.end(), size) == from.end();
}

Value Reshape(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims from = b.dims(x);
  const Dims asked = b.ToSizes(n.Input(1));
  const bool zero_copies = !n.Flag("allowzero");
  if (std::count(asked.begin(), asked.end(), -1) > 1)
    return b.Fail(Invalid("shape ", ToString(asked), " has more than one -1"));
  Dims dims = asked;
  for (int i = 0; zero_copies && i < std::ssize(dims); ++i) {
    if (asked[i] == 0) {
      dims[i] = b.dim(x, i);
    } else if (MayBeShorthand(asked[i], from) && i < b.rank(x)) {
      dims[i] = IfNegative(asked[i], asked[i],
                           IfNegative(asked[i] - 1, from[i], asked[i]));
    }
  }
  if (const auto open = std::find(dims.begin(), dims.end(), -1);
      open != dims.end()) {
    Dims others = dims;
    others.erase(others.begin() + (open - dims.begin()));
    *open = RemainingSize(from, others);
    return b.Reshape(x, dims);
  }
  // With one -1 among them, the product is that of the others, negated.
  const Dim rest = FloorDiv(Product(from), Max(0 - Product(dims), 1));
  for (size_t i = 0; i < dims.size(); ++i) {
    if (MayBeShorthand(asked[i], from))
      dims[i] = IfNegative(dims[i], rest, dims[i]);
  }
  return b.Reshape(x, dims);
}

Value Flatten(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims dims = b.dims(x);
  const int rank = b.rank(x);
  const int axis = n.Int("axis", 1) == rank ? rank : n.Axis("axis", 1, rank);
  return b.Reshape(x, {Product(dims, 0, axis), Product(dims, axis, rank)});
}

Value RemoveAxes(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  if (IsRunTimeList(b, n.OptionalInput(1)))
    return b.Reshape(x,
                     RunTimeAxes(b, n.Input(1), b.rank(x)).Without(b.dims(x)));
  const Shape axes = n.IntsOrConstantInput("axes", 1).value_or(Shape());
  return axes.empty() ? SqueezeAll(b, x) : Squeeze(b, x, axes);
}

Value InsertRunTimeAxes(Builder& b, Value x, Value listed) {
  const int rank = b.rank(x) + static_cast<int>(b.KnownElements(listed).size());
  const Value sizes =
      b.Emit(op::ScatterElements{0},
             {b.FromSizes(Dims(rank, 1)),
              RunTimeAxes(b, listed, rank).Unlisted(), b.FromSizes(b.dims(x))});
  return b.Reshape(x, b.ToSizes(sizes));
}

Value InsertAxes(Builder& b, NodeView& n) {
  if (IsRunTimeList(b, n.OptionalInput(1)))
    return InsertRunTimeAxes(b, n.Input(0), n.Input(1));
  const std::optional<Shape> axes = n.IntsOrConstantInput("axes", 1);
  if (!axes) return b.Fail(Invalid("the axes are missing"));
  return Unsqueeze(b, n.Input(0), *axes);
}

// An optional that holds a tensor is that tensor.
Value OptionalHasElement(Builder& b, NodeView& n) {
  return b.Scalar(DType::kBool, n.OptionalInput(0).valid() ? 1 : 0);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Dropout", Dropout},
    {"Flatten", Flatten},
    {"Identity", Identity},
    {"OptionalGetElement", Identity},
    {"OptionalHasElement", OptionalHasElement},
    {"Reshape", Reshape},
    {"Squeeze", RemoveAxes},
    {"Unsqueeze", InsertAxes},
});

}  // namespace

Operators ReshapingOperators() { return kOperators; }

}  // namespace inferry::onnx_import
