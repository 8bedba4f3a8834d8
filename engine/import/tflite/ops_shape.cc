// Operators that read or change shapes, or make tensors of them.

#include <algorithm>
#include <array>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/graph/specialization.h"
#include "engine/import/tflite/operators.h"
#include "engine/import/tflite/options.h"

namespace inferry::tflite_import {
namespace {

Dims RequestedDims(Builder& b, NodeView& n) {
  if (n.HasInput(1) && b.rank(n.Stored(1)) == 1) return n.Sizes(1);
  const Shape stated =
      ReadList<int64_t>(b, OptionsOf<schema::ReshapeOptions>(n).new_shape());
  // Old converters wrote [0] for a scalar.
  if (stated == Shape{0}) return {};
  return ToDims(stated.empty() ? n.OutputDef().shape : stated);
}

Value Reshape(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  Dims dims = RequestedDims(b, n);
  if (dims.size() > kMaxRank)
    return b.Fail(Unsupported("a rank above ", kMaxRank, " is not supported"));
  // One size may be -1, and only a run may be able to tell which.
  const bool is_plain = std::ranges::count(dims, Dim(-1)) > 0;
  Dims others;
  for (const Dim& dim : dims)
    others.push_back(is_plain && dim != -1 ? dim : IfNegative(dim, 1, dim));
  std::erase(others, Dim(1));
  const Dim rest = RemainingSize(b.dims(x), others);
  for (Dim& dim : dims) {
    if (dim == -1) {
      dim = rest;
    } else if (!is_plain && dim.HasSignedSymbol()) {
      dim = IfNegative(
          dim, FloorDiv(Product(b.dims(x)), Max(Product(others), 1)), dim);
    }
  }
  return b.Reshape(x, dims);
}

Value RemoveAxes(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Shape axes =
      ReadList<int64_t>(b, OptionsOf<schema::SqueezeOptions>(n).squeeze_dims());
  return axes.empty() ? SqueezeAll(b, x) : Squeeze(b, x, axes);
}

Value AddAxis(Builder& b, NodeView& n) {
  return Unsqueeze(b, n.Input(0), n.Constants(1, 1));
}

Value ShapeOf(Builder& b, NodeView& n) {
  return b.FromSizes(b.dims(n.Parts(0).stored));
}

Value RankOf(Builder& b, NodeView& n) {
  return b.Scalar(DType::kI32, b.rank(n.Parts(0).stored));
}

Value Fill(Builder& b, NodeView& n) {
  return Expand(b, n.Input(1), n.Sizes(0));
}

Value Zeros(Builder& b, NodeView& n) {
  return Expand(b, n.ZeroLike(0), b.dims(n.Input(0)));
}

Value BroadcastTo(Builder& b, NodeView& n) {
  return Expand(b, n.Input(0), n.Sizes(1));
}

Value BroadcastShapes(Builder& b, NodeView& n) {
  Dims longer = n.Sizes(0);
  Dims shorter = n.Sizes(1);
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  shorter.insert(shorter.begin(), longer.size() - shorter.size(), 1);
  for (size_t i = 0; i < longer.size(); ++i)
    longer[i] = BroadcastSize(longer[i], shorter[i]);
  return b.FromSizes(longer);
}

Value Range(Builder& b, NodeView& n) {
  const Value start = n.Input(0);
  const Value step = n.Input(2);
  const Value span = b.Sub(n.Input(1), start);
  Dims count;
  if (const auto by = SingleConstant(b, step);
      by && *by > 0 && *by <= kMaxElements && IsInteger(b.dtype(step))) {
    for (const Dim& size : b.ToSizes(span))
      count.push_back(CeilDiv(size, static_cast<int64_t>(*by)));
  } else {
    const Value down = b.Apply(UnaryKind::kNeg, span);
    count = b.ToSizes(b.Apply(UnaryKind::kNeg, FloorQuotient(b, down, step)));
  }
  if (count.size() != 1) return b.Fail(Invalid("expected three scalars"));
  const Value steps = Positions(b, Max(count[0], 0), 0, 1);
  return b.Add(start, b.Mul(b.Cast(steps, b.dtype(start)), step));
}

template <op::Random::Kind kKind>
Value Random(Builder& b, NodeView& n) {
  const auto& options = OptionsOf<schema::RandomOptions>(n);
  const uint64_t seed =
      static_cast<uint64_t>(options.seed()) * 31 + options.seed2();
  return Draw(b, kKind, DType::kF32, n.Sizes(0),
              seed == 0 ? std::nullopt : std::optional(seed));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BROADCAST_ARGS", BroadcastShapes},
    {"BROADCAST_TO", BroadcastTo, Handling::kCopies},
    {"EXPAND_DIMS", AddAxis, Handling::kCopies},
    {"FILL", Fill, Handling::kCopies},
    {"RANDOM_STANDARD_NORMAL", Random<op::Random::kNormal>, Handling::kEffects},
    {"RANDOM_UNIFORM", Random<op::Random::kUniform>, Handling::kEffects},
    {"RANGE", Range},
    {"RANK", RankOf},
    {"RESHAPE", Reshape, Handling::kCopies},
    {"SHAPE", ShapeOf},
    {"SQUEEZE", RemoveAxes, Handling::kCopies},
    {"ZEROS_LIKE", Zeros, Handling::kCopies},
});

}  // namespace

Operators ShapeOperators() { return kOperators; }

}  // namespace inferry::tflite_import
