// Arithmetic and reductions over views, in f32 and f64, each as one step.

#include <cmath>

#include "engine/tensor/convert.h"
#include "gtest/gtest.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

using test::Must;
using ChainBody = std::function<Value(Builder&, const Values&)>;

// An element may be off by `tolerance` times (floor + its magnitude).
void ExpectOnePass(const test::Tensors& inputs, double tolerance, double floor,
                   const ChainBody& body) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), ToDims(input.shape())});
  }
  const test::GraphPtr graph = test::MakeGraph(
      types, [&](Builder& b, const Values& x) { return Values{body(b, x)}; });
  const auto network =
      Must(Network::Create(graph, test::CpuContext(), {.warm_up = false}));
  int steps = 0;
  for (const StepReport& step : network->steps()) {
    EXPECT_NE(step.backend, "reference") << step.operation;
    steps += step.backend == "cpu" ? 1 : 0;
  }
  EXPECT_LE(steps, 1);
  const auto want = ToVector<double>(test::Interpret(*graph, inputs)[0]);
  const auto got = ToVector<double>(Must(network->Run(inputs, 2))[0]);
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) {
      continue;
    }
    ASSERT_LT(std::abs(got[i] - want[i]) / (floor + std::abs(want[i])),
              tolerance)
        << "element " << i << " of " << TypeString(inputs[0]) << " is "
        << got[i] << ", not " << want[i];
  }
}

Tensor ValuesOf(Random& random, DType dtype, const Shape& shape) {
  return Must(ConvertTo(dtype, random.Values(shape)));
}

TEST(Chain, EveryFunctionOfDoublesAtEveryMagnitude) {
  std::vector<double> values = {0,   NAN, INFINITY, -INFINITY, 0.5,
                                1.5, 2.5, 709.5,    1e300,     1e-310};
  for (int i = -500; i <= 500; ++i) {
    values.push_back(std::pow(10.0, i / 25.0));
    values.push_back(-values.back());
  }
  const Tensor x = Must(MakeTensor(DType::kF64, {std::ssize(values)}, values));
  OnEachTarget(1, [&](Random& /*random*/) {
    for (int i = 0; i <= static_cast<int>(UnaryKind::kGeluTanh); ++i) {
      const op::Unary op{static_cast<UnaryKind>(i), 0.25, 0.5};
      SCOPED_TRACE(Describe(op));
      // These are small differences of larger terms for some x.
      const bool cancels =
          op.kind >= UnaryKind::kHardSigmoid && op.kind != UnaryKind::kSilu;
      ExpectOnePass(
          {x}, 1e-13, cancels ? 1 : 1e-290,
          [&](Builder& b, const Values& in) { return b.Emit(op, in); });
    }
  });
}

// A value of `shape` that is a view of `x`, whose sizes are larger and
// reversed.
Value ViewOf(Builder& b, Random& random, Value x, const Shape& shape) {
  const int rank = b.rank(x);
  Axes reversed(rank);
  op::Slice slice = {Dims(rank), Shape(rank, 1),
                     ToDims(random.Narrowed(shape))};
  for (int axis = 0; axis < rank; ++axis) {
    reversed[axis] = rank - 1 - axis;
    if (random.Coin()) slice.sizes[axis] = shape[axis];
    if (random.Coin()) continue;
    slice.starts[axis] = slice.sizes[axis];
    slice.steps[axis] = -1;
  }
  return Expand(b, b.Emit(slice, {b.Transpose(x, reversed)}), ToDims(shape));
}

TEST(Chain, DistancesBetweenViews) {
  OnEachTarget(80, [](Random& random) {
    const DType dtype = random.Pick({DType::kF32, DType::kF64});
    const Shape shape = random.AnyShape(random.Int(1, 3));
    Shape whole(shape.rbegin(), shape.rend());
    for (int64_t& size : whole) ++size;
    Shape axes;
    int64_t terms = 1;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (random.Coin()) continue;
      axes.push_back(axis);
      terms *= shape[axis];
    }
    ExpectOnePass(
        {ValuesOf(random, dtype, whole), ValuesOf(random, dtype, shape)},
        dtype == DType::kF32 ? 4e-6 : 1e-12, std::sqrt(terms),
        [&](Builder& b, const Values& x) {
          const Value view = ViewOf(b, random, x[0], shape);
          const int64_t kind = random.Int(0, 2);
          Value y = kind == 0 ? b.Mul(x[1], view) : b.Sub(view, x[1]);
          if (kind == 1) y = b.Apply(UnaryKind::kAbs, y);
          if (kind == 2) y = b.Apply(BinaryKind::kPow, y, b.ScalarLike(y, 2));
          using enum ReduceKind;
          return axes.empty()
                     ? y
                     : Reduce(b, random.Pick({kSum, kMean, kMin, kMax}), y,
                              axes);
        });
  });
}

TEST(Chain, LongSumsAreSharedOutAndKeepTheirPrecision) {
  OnEachTarget(1, [](Random& random) {
    for (const Shape& shape : {Shape{1, 300001}, Shape{3, 70000}}) {
      for (const int64_t axis : {0, 1}) {
        const Shape laid = axis == 1 ? shape : Shape{shape[1], shape[0]};
        ExpectOnePass(
            {random.Values(laid)}, 1e-6, 1, [&](Builder& b, const Values& x) {
              return Reduce(b, ReduceKind::kSum, b.Mul(x[0], x[0]), {axis});
            });
      }
    }
  });
}

}  // namespace
}  // namespace inferry::cpu
