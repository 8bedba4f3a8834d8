#include <numbers>

#include "engine/passes/passes.h"
#include "engine/tensor/convert.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

// The operations left by Optimize, which must not change the answer.
Names StepsAfter(const Shape& shape,
                 const std::function<Value(Builder&, Value)>& body) {
  const GraphPtr graph = MakeGraph(ToDims(shape), body);
  const GraphPtr optimized = Must(Optimize(graph));
  const Tensors inputs = {RandomTensor(shape)};
  EXPECT_LT(RelativeError(Interpret(*optimized, inputs)[0],
                          Interpret(*graph, inputs)[0]),
            1e-5);
  return OperationsOf(*optimized);
}

Value Times(Builder& b, Value x, double k) {
  return b.Mul(x, b.ScalarLike(x, k));
}
Value Plus(Builder& b, Value x, double k) {
  return b.Add(x, b.ScalarLike(x, k));
}
Value Linear(Builder& b, Value x, int64_t outputs) {
  return Dense(b, x, Weights(b, {outputs, b.dim(x, -1).value()}));
}
Value Normalized(Builder& b, Value x) {
  const int64_t channels = b.dim(x, 1).value();
  return BatchNorm(
      b, x, 1,
      {Weights(b, {channels}), Weights(b, {channels}), Weights(b, {channels}),
       Plus(b, Weights(b, {channels}), 2)});
}

TEST(Optimize, MakesAResidualBlockTwoSteps) {
  EXPECT_EQ(StepsAfter({1, 3, 6, 5},
                       [](Builder& b, Value x) {
                         x = Relu(b, Normalized(b, ConvChannelsFirst(b, x, 4)));
                         const Value y =
                             Normalized(b, ConvChannelsFirst(b, x, 4));
                         return Reduce(b, ReduceKind::kMean,
                                       Relu(b, b.Add(y, x)), {2, 3});
                       }),
            (Names{"Transpose", "Conv 3x3 +Relu", "Conv 3x3 +residual +Relu",
                   "ReduceMean"}));
}

TEST(Optimize, LeavesAConvolutionWhoseResultIsNeededTwice) {
  EXPECT_EQ(StepsAfter({2, 3},
                       [](Builder& b, Value x) {
                         x = Linear(b, x, 4);
                         const Value positive = Relu(b, x);
                         return b.Sub(positive, Times(b, x, 2));
                       }),
            (Names{"Dense", "Relu", "Mul", "Sub"}));
}

TEST(Optimize, DoesNotFuseAResidualThatBroadcasts) {
  EXPECT_EQ(StepsAfter({2, 3},
                       [](Builder& b, Value x) {
                         return b.Add(Linear(b, x, 3),
                                      Reduce(b, ReduceKind::kMax, x, {0}));
                       })
                .back(),
            "Add");
}

TEST(Optimize, FoldsInputScalesAndZeroPadsButNotShifts) {
  const auto network = [](double shift, double fill) {
    return [=](Builder& b, Value x) {
      if (shift != 0) x = Plus(b, x, shift);
      x = b.Div(x, Plus(b, Weights(b, {4, 1, 1}), 2));
      x = ConvChannelsFirst(b, x, 6, 3, 2);
      x = PadWith(b, x, {0, 0, 0, 1}, {0, 0, 2, 0}, fill);
      return ConvChannelsFirst(b, x, 2);
    };
  };
  const auto count = [](const Names& names, const char* name) {
    return std::count(names.begin(), names.end(), name);
  };
  const Names folded = StepsAfter({1, 4, 5, 5}, network(0, 0));
  EXPECT_EQ(count(folded, "Pad") + count(folded, "Div"), 0);
  const Names kept = StepsAfter({1, 4, 5, 5}, network(3, 1));
  EXPECT_EQ(count(kept, "Pad"), 1);
  EXPECT_EQ(count(kept, "Add"), 1);
}

TEST(Optimize, FoldsTheScaleOfAttentionIntoTheQueries) {
  EXPECT_EQ(
      StepsAfter({5, 4},
                 [](Builder& b, Value x) {
                   const Value keys = b.Transpose(Linear(b, x, 4), {1, 0});
                   return Times(b, MatMul(b, Linear(b, x, 4), keys), 0.125);
                 })
          .back(),
      "MatMul");
}

TEST(Optimize, KeepsAFactorThatWouldWipeOutTheWeights) {
  EXPECT_EQ(StepsAfter({2, 3},
                       [](Builder& b, Value x) {
                         return Linear(b, Times(b, Times(b, x, 1e37), 1e-37),
                                       4);
                       }),
            (Names{"Mul", "Mul", "Dense"}));
}

TEST(Optimize, KeepsAConstantMinusADenseLayer) {
  EXPECT_EQ(StepsAfter({2, 3},
                       [](Builder& b, Value x) {
                         return b.Sub(Weights(b, {4}), Linear(b, x, 4));
                       }),
            (Names{"Dense", "Sub"}));
}

TEST(Optimize, RecognizesGeluWhereverTheHalfIs) {
  for (const int place : {0, 1, 2}) {
    EXPECT_EQ(StepsAfter({8},
                         [&](Builder& b, Value x) {
                           const Value scaled =
                               b.Div(x, b.ScalarLike(x, std::numbers::sqrt2));
                           const Value gate =
                               Plus(b, b.Apply(UnaryKind::kErf, scaled), 1);
                           if (place == 0) return b.Mul(Times(b, x, 0.5), gate);
                           if (place == 1) return b.Mul(Times(b, gate, 0.5), x);
                           return Times(b, b.Mul(x, gate), 0.5);
                         }),
              Names{"Gelu"});
  }
}

TEST(Optimize, RecognizesTheTanhGeluOnlyWithItsOwnConstants) {
  const auto gelu = [](double cubic) {
    return [=](Builder& b, Value x) {
      const Value cube = b.Apply(BinaryKind::kPow, x, b.ScalarLike(x, 3));
      const Value inner =
          Times(b, b.Add(x, Times(b, cube, cubic)), 0.7978845608);
      return b.Mul(Times(b, x, 0.5),
                   Plus(b, b.Apply(UnaryKind::kTanh, inner), 1));
    };
  };
  EXPECT_EQ(StepsAfter({8}, gelu(0.044715)), Names{"GeluTanh"});
  EXPECT_GT(StepsAfter({8}, gelu(0.05)).size(), 1);
}

TEST(Optimize, RecognizesTheTanhGeluHoweverItsFactorsAreGrouped) {
  const auto gelu = [](double square) {
    return [=](Builder& b, Value x) {
      const Value even = Plus(b, b.Mul(Times(b, x, 0.044715), x), 1);
      Value inner = b.Mul(Times(b, x, 0.7978845608), even);
      if (square != 0) inner = b.Add(inner, Times(b, b.Mul(x, x), square));
      return b.Mul(x,
                   Times(b, Plus(b, b.Apply(UnaryKind::kTanh, inner), 1), 0.5));
    };
  };
  EXPECT_EQ(StepsAfter({8}, gelu(0)), Names{"GeluTanh"});
  EXPECT_GT(StepsAfter({8}, gelu(0.01)).size(), 1);
}

TEST(Optimize, GathersTheWeightsOfOneHotRowsEvenOutOfRange) {
  const auto embedding = [](const std::vector<int64_t>& classes) {
    return [=](Builder& b, Value x) {
      const Value indices = b.Cast(Times(b, x, 7), DType::kI64);
      const Value hot = b.Apply(BinaryKind::kEqual, indices,
                                b.Constant(Integers({4}, classes)));
      return b.Add(Linear(b, b.Cast(hot, DType::kF32), 5), Weights(b, {5}));
    };
  };
  EXPECT_EQ(StepsAfter({2, 40, 1}, embedding({0, 1, 2, 3})).back(), "Gather");
  EXPECT_EQ(StepsAfter({2, 40, 1}, embedding({0, 2, 1, 3})).back(), "Dense");
}

TEST(Optimize, RecognizesSiluAndHardSwish) {
  EXPECT_EQ(StepsAfter({8},
                       [](Builder& b, Value x) {
                         x = b.Mul(b.Apply(UnaryKind::kSigmoid, x), x);
                         const Value gate =
                             b.Apply(UnaryKind::kClamp, Plus(b, x, 3), 0, 6);
                         return b.Div(b.Mul(x, gate), b.ScalarLike(x, 6));
                       }),
            (Names{"Silu", "HardSwish"}));
}

TEST(Optimize, RecognizesLayerNormWithItsScaleAndShift) {
  const auto norm = [](int64_t axis) {
    return [=](Builder& b, Value x) {
      const Value d = b.Sub(x, Reduce(b, ReduceKind::kMean, x, {axis}));
      const Value squares = b.Apply(BinaryKind::kPow, d, b.ScalarLike(x, 2));
      const Value spread =
          b.Apply(UnaryKind::kSqrt,
                  Plus(b, Reduce(b, ReduceKind::kMean, squares, {axis}), 0.01));
      return b.Add(b.Mul(b.Div(d, spread), Weights(b, {5})), Weights(b, {5}));
    };
  };
  EXPECT_EQ(StepsAfter({3, 5}, norm(1)), Names{"LayerNorm"});
  EXPECT_GT(StepsAfter({3, 5}, norm(0)).size(), 1);
}

TEST(Optimize, KeepsADetectorNeckChannelsLast) {
  EXPECT_EQ(StepsAfter({1, 3, 4, 6},
                       [](Builder& b, Value x) {
                         x = ConvChannelsFirst(b, x, 4);
                         const Value gate =
                             Reduce(b, ReduceKind::kMean, x, {2, 3});
                         x = b.Mul(x, ConvChannelsFirst(b, gate, 4, 1));
                         x = Concat(b, {x, SliceAxis(b, x, 1, 1, 2)}, 1);
                         x = b.Emit(op::Resize{{1, 6, 8, 12}},
                                    {x, b.Constant(Floats({4}, {1, 1, 2, 2}))});
                         x = b.Reshape(ConvChannelsFirst(b, x, 5), {1, 5, 96});
                         return b.Transpose(x, {0, 2, 1});
                       }),
            (Names{"Transpose", "Conv 3x3", "ReduceMean", "Conv 1x1", "Mul",
                   "Slice", "Concat", "Resize", "Conv 3x3"}));
}

TEST(Optimize, ShufflesChannelsInOneMove) {
  EXPECT_EQ(
      StepsAfter({1, 3, 4, 5},
                 [](Builder& b, Value x) {
                   x = b.Reshape(ConvChannelsFirst(b, x, 6), {1, 2, 3, 4, 5});
                   x = b.Reshape(b.Transpose(x, {0, 2, 1, 3, 4}), {1, 6, 4, 5});
                   x = ConvChannelsFirst(b, SliceAxis(b, x, 1, 0, 3), 2);
                   return ToChannelsLast(b, x);
                 }),
      (Names{"Transpose", "Conv 3x3", "Transpose", "Slice", "Conv 3x3"}));
}

TEST(Optimize, MergesSlicesOfDifferentAxesOnly) {
  const auto twice = [](int64_t axis) {
    return [=](Builder& b, Value x) {
      return SliceAxis(b, SliceAxis(b, x, 0, 1, 3, 2), axis, 2, 2, -1);
    };
  };
  EXPECT_EQ(StepsAfter({7, 5}, twice(1)), Names{"Slice"});
  EXPECT_EQ(StepsAfter({7, 5}, twice(0)), (Names{"Slice", "Slice"}));
}

TEST(Optimize, FoldsStackedSquaresOfPixelsIntoTheConvolution) {
  using Corners = std::vector<std::pair<int64_t, int64_t>>;
  const auto focus = [](const Corners& corners) {
    return [=](Builder& b, Value x) {
      Values parts;
      for (const auto& [top, left] : corners) {
        const Value rows = SliceAxis(b, x, 2, top, 3, 2);
        parts.push_back(SliceAxis(b, rows, 3, left, 4, 2));
      }
      return ToChannelsLast(b, ConvChannelsFirst(b, Concat(b, parts, 1), 5));
    };
  };
  const Corners all = {{0, 0}, {1, 0}, {1, 1}, {0, 1}};
  EXPECT_EQ(StepsAfter({2, 3, 6, 8}, focus(all)),
            (Names{"Transpose", "Conv 6x6 /2x2"}));
  // Here the larger window would read pixels that the model leaves out.
  EXPECT_EQ(StepsAfter({2, 3, 7, 8}, focus(all)).back(), "Conv 3x3");
  EXPECT_EQ(
      StepsAfter({2, 3, 6, 8}, focus({{0, 0}, {1, 0}, {1, 0}, {0, 1}})).back(),
      "Conv 3x3");
}

TEST(Optimize, SeparatesALargeMaximumPool) {
  EXPECT_EQ(StepsAfter({1, 6, 11, 2},
                       [](Builder& b, Value x) {
                         return b.Emit(
                             op::Pool{op::Pool::kMax, SquareWindow(5, 1, 2)},
                             {x});
                       }),
            (Names{"MaxPool 5x1", "MaxPool 1x5"}));
}

TEST(Optimize, ComputesHalvesInSinglePrecision) {
  const GraphPtr graph =
      MakeGraph({{DType::kF16, {2, 3}}}, [](Builder& b, const Values& x) {
        const Value weights = b.Cast(Weights(b, {4, 3}), DType::kF16);
        return Values{Relu(b, Dense(b, x[0], weights))};
      });
  const GraphPtr optimized = Must(Optimize(graph));
  EXPECT_EQ(OperationsOf(*optimized), (Names{"Cast", "Dense +Relu", "Cast"}));
  const Tensors inputs = {Must(ConvertTo(DType::kF16, RandomTensor({2, 3})))};
  EXPECT_LT(RelativeError(Interpret(*optimized, inputs)[0],
                          Interpret(*graph, inputs)[0]),
            1e-3);
}

}  // namespace
}  // namespace inferry::test
