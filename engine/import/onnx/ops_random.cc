// Random numbers.

#include <array>
#include <bit>
#include <optional>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/idioms.h"
#include "engine/import/onnx/operators.h"

namespace inferry::onnx_import {
namespace {

Value DrawFor(Builder& b, NodeView& n, op::Random::Kind kind, DType dtype,
              const Dims& dims) {
  std::optional<uint64_t> seed;
  if (n.Has("seed")) seed = std::bit_cast<uint32_t>(n.Float("seed", 0));
  return Draw(b, kind, dtype == DType::kF64 ? dtype : DType::kF32, dims, seed);
}

Value Uniform(Builder& b, NodeView& n, DType dtype, const Dims& dims) {
  const double low = n.Float("low", 0);
  const Value unit = DrawFor(b, n, op::Random::kUniform, dtype, dims);
  return Shifted(b, Scaled(b, unit, n.Float("high", 1) - low), low);
}

Value Normal(Builder& b, NodeView& n, DType dtype, const Dims& dims) {
  const Value unit = DrawFor(b, n, op::Random::kNormal, dtype, dims);
  return Shifted(b, Scaled(b, unit, n.Float("scale", 1)), n.Float("mean", 0));
}

using Distribution = Value (*)(Builder&, NodeView&, DType, const Dims&);

template <Distribution kDistribution>
Value OfShape(Builder& b, NodeView& n) {
  if (!n.Has("shape")) return b.Fail(Invalid("attribute \"shape\" is missing"));
  const DType dtype = n.TypeCode("dtype", DType::kF32);
  return b.Cast(kDistribution(b, n, dtype, ToDims(n.Ints("shape"))), dtype);
}

template <Distribution kDistribution>
Value Like(Builder& b, NodeView& n) {
  const DType dtype = n.TypeCode("dtype", b.dtype(n.Input(0)));
  return b.Cast(kDistribution(b, n, dtype, b.dims(n.Input(0))), dtype);
}

Value Bernoulli(Builder& b, NodeView& n, DType /*dtype*/, const Dims& dims) {
  return Less(b, DrawFor(b, n, op::Random::kUniform, DType::kF64, dims),
              b.Cast(n.Input(0), DType::kF64));
}

// A sample's class is the number of running totals that a uniform draw passes.
Value Multinomial(Builder& b, NodeView& n) {
  const Value logs = b.Cast(n.Input(0), DType::kF64);
  if (!CheckRank(b, logs, 2, 2)) return {};
  const Value totals = b.Emit(op::CumulativeSum{1}, {Softmax(b, logs, 1)});
  const Value draws = DrawFor(b, n, op::Random::kUniform, DType::kF64,
                              {b.dim(logs, 0), 1, n.Int("sample_size", 1)});
  const Value bounds =
      Unsqueeze(b, SliceAxis(b, totals, 1, 0, b.dim(logs, 1) - 1), {2});
  const Value passed = b.Cast(b.Apply(BinaryKind::kLessOrEqual, bounds, draws),
                              n.TypeCode("dtype", DType::kI32));
  return Squeeze(b, Reduce(b, ReduceKind::kSum, passed, {1}), {1});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Bernoulli", Like<Bernoulli>},
    {"Multinomial", Multinomial},
    {"RandomNormal", OfShape<Normal>},
    {"RandomNormalLike", Like<Normal>},
    {"RandomUniform", OfShape<Uniform>},
    {"RandomUniformLike", Like<Uniform>},
});

}  // namespace

Operators RandomOperators() { return kOperators; }

}  // namespace inferry::onnx_import
