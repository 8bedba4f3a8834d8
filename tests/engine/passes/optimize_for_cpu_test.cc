#include <limits>

#include "engine/passes/passes.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

// The operations that are left on maps of 4 channels. The answers must stay.
Names StepsForCpu(const std::function<Values(Builder&, Value)>& body) {
  const Shape maps = {2, 5, 4, 4};
  const GraphPtr graph =
      MakeGraph({{DType::kF32, ToDims(maps)}},
                [&](Builder& b, const Values& x) { return body(b, x[0]); });
  const GraphPtr optimized = Must(OptimizeForCpu(Must(Optimize(graph))));
  const Tensors inputs = {RandomTensor(maps)};
  const Tensors actual = Interpret(*optimized, inputs);
  const Tensors expected = Interpret(*graph, inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_LT(RelativeError(actual[i], expected[i]), 1e-6);
  return OperationsOf(*optimized);
}

Value SquareLayer(Builder& b, Value x, int64_t outputs = 4, int64_t size = 3) {
  return Convolve(b, x, Weights(b, {outputs, size, size, 4}),
                  Weights(b, {outputs}), SquareWindow(size, 1, size / 2));
}

Value Sloped(Builder& b, Value x, const Shape& slopes = {4}) {
  const Value negative = b.Apply(UnaryKind::kClamp, x, -kEndless, 0);
  return b.Add(Relu(b, x), b.Mul(negative, Weights(b, slopes)));
}

Value Leaky(Builder& b, Value x) {
  return b.Apply(UnaryKind::kLeakyRelu, x, 0.1);
}

TEST(OptimizeForCpu, FusesAPReluOnEitherSideOfAResidual) {
  EXPECT_EQ(StepsForCpu([](Builder& b, Value x) -> Values {
              x = b.Add(Sloped(b, SquareLayer(b, x)), x);
              return {Sloped(b, b.Add(SquareLayer(b, x), x))};
            }),
            (Names{"Conv 3x3 +PRelu +residual", "Conv 3x3 +residual +PRelu"}));
}

TEST(OptimizeForCpu, GivesALayerOnlyOneSetOfSlopes) {
  const auto count = [](const std::function<Value(Builder&, Value)>& tail) {
    return StepsForCpu([&](Builder& b, Value x) -> Values {
             return {tail(b, SquareLayer(b, x))};
           })
        .size();
  };
  EXPECT_EQ(count([](Builder& b, Value y) { return Leaky(b, Sloped(b, y)); }),
            2);
  EXPECT_EQ(count([](Builder& b, Value y) { return Sloped(b, Leaky(b, y)); }),
            5);
  EXPECT_EQ(count([](Builder& b, Value y) { return Sloped(b, Sloped(b, y)); }),
            5);
  // These slopes go by column, of which there are as many as channels.
  EXPECT_EQ(count([](Builder& b, Value y) { return Sloped(b, y, {4, 1}); }), 5);
  EXPECT_EQ(count([](Builder& b, Value y) { return b.Sub(Sloped(b, y), y); }),
            6);
}

TEST(OptimizeForCpu, FusesASecondActivation) {
  EXPECT_EQ(StepsForCpu([](Builder& b, Value x) -> Values {
              return {Relu(b, b.Apply(UnaryKind::kTanh, SquareLayer(b, x)))};
            }),
            Names{"Conv 3x3 +Tanh +Relu"});
}

TEST(OptimizeForCpu, MergesThinLayersWithOneInputAndWindow) {
  EXPECT_EQ(
      StepsForCpu([](Builder& b, Value x) -> Values {
        return {SquareLayer(b, x, 4), SquareLayer(b, x, 2, 1),
                b.Apply(UnaryKind::kSigmoid, SquareLayer(b, x, 1)),
                SquareLayer(b, x, 16)};
      }),
      (Names{"Conv 3x3", "Slice", "Conv 1x1", "Slice", "Sigmoid", "Conv 3x3"}));
  EXPECT_EQ(StepsForCpu([](Builder& b, Value x) -> Values {
              return {Relu(b, SquareLayer(b, x, 3)),
                      Relu(b, SquareLayer(b, x, 8))};
            }),
            (Names{"Conv 3x3 +Relu", "Slice", "Slice"}));
}

}  // namespace
}  // namespace inferry::test
