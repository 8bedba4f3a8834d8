// Tensors made from attributes and shapes.

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/mxnet/idioms.h"
#include "engine/import/mxnet/operators.h"

namespace inferry::mxnet_import {
namespace {

// A size of 0 is for MXNet to infer from the tensor's uses. One element that
// broadcasts serves them too.
Value Constant(Builder& b, NodeView& n, double value) {
  Shape shape = n.Ints("shape");
  for (int64_t& size : shape) {
    if (size == 0 || size == -1) size = 1;
  }
  return AtLeastVector(
      b, Filled(b, n.ElementType("dtype", DType::kF32), ToDims(shape), value));
}

Value Zeros(Builder& b, NodeView& n) { return Constant(b, n, 0); }
Value Ones(Builder& b, NodeView& n) { return Constant(b, n, 1); }
Value Full(Builder& b, NodeView& n) { return Constant(b, n, n.Float("value")); }

template <int kValue>
Value FilledLike(Builder& b, NodeView& n) {
  return Filled(b, b.dtype(n.Input(0)), b.dims(n.Input(0)), kValue);
}

// `count` numbers, each value `repeat` times over.
Value Progression(Builder& b, DType dtype, const Dim& count, double start,
                  double step, int64_t repeat) {
  Value index = Positions(b, count, 0, 1);
  if (repeat != 1) index = b.Div(index, b.ScalarLike(index, repeat));
  return b.Cast(Shifted(b, Scaled(b, b.Cast(index, DType::kF64), step), start),
                dtype);
}

Value Arange(Builder& b, NodeView& n) {
  const bool inferred = n.Flag("infer_range") && !n.Has("stop");
  if (inferred) return n.Refuse("infer_range", "False, or a stop");
  // A lone bound is the stop.
  const double start = n.Has("stop") ? n.Float("start") : 0;
  const double stop = n.Float(n.Has("stop") ? "stop" : "start");
  const double step = n.Float("step", 1);
  const int64_t repeat = PositiveInt(n, "repeat", 1);
  const double count = std::ceil((stop - start) / step);
  if (std::isnan(count) || count < 0 || count > kMaxElements)
    return n.Refuse("step", "one that leads from start to stop");
  return Progression(b, n.ElementType("dtype", DType::kF32),
                     static_cast<int64_t>(count) * repeat, start, step, repeat);
}

Value ArangeLike(Builder& b, NodeView& n) {
  const Value x = n.Input(0);
  const Dims dims = n.Has("axis") ? Dims{b.dim(x, n.Int("axis"))} : b.dims(x);
  return b.Reshape(
      Progression(b, b.dtype(x), Product(dims), n.Float("start", 0),
                  n.Float("step", 1), PositiveInt(n, "repeat", 1)),
      dims);
}

Value Linspace(Builder& b, NodeView& n) {
  const double start = n.Float("start");
  const int64_t count = PositiveInt(n, "num");
  const int64_t gaps = n.Flag("endpoint", true) ? count - 1 : count;
  const double step = (n.Float("stop") - start) / std::max<int64_t>(gaps, 1);
  return Progression(b, n.ElementType("dtype", DType::kF32), count, start, step,
                     1);
}

Value Eye(Builder& b, NodeView& n) {
  const int64_t rows = n.Int("N");
  const int64_t columns = n.Int("M", 0);
  const Value diagonal = Shifted(b, Positions(b, rows, 0, 2), n.Int("k", 0));
  return b.Cast(
      Equal(b, diagonal, Positions(b, columns > 0 ? columns : rows, 1, 2)),
      n.ElementType("dtype", DType::kF32));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"_arange", Arange},
    {"_contrib_arange_like", ArangeLike},
    {"_eye", Eye},
    {"_full", Full},
    {"_linspace", Linspace},
    {"_ones", Ones},
    {"_zeros", Zeros},
    {"ones_like", FilledLike<1>},
    {"zeros_like", FilledLike<0>},
});

}  // namespace

Operators GeneratorOperators() { return kOperators; }

}  // namespace inferry::mxnet_import
