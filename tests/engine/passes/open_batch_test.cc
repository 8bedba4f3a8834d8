#include "engine/passes/passes.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

using ::testing::HasSubstr;
using Body = std::function<Value(Builder&, Value)>;

void ExpectOpens(Shape shape, const Body& body) {
  const GraphPtr graph = MakeGraph(ToDims(shape), body);
  const Rewritten opened = OpenBatch(graph);
  ASSERT_TRUE(opened.ok()) << opened.status();
  shape[0] = 3;
  const Tensor input = RandomTensor(shape);
  const Tensor output = Interpret(**opened, {input})[0];
  for (int row = 0; row < 3; ++row) {
    EXPECT_EQ(RelativeError(output.Rows(row, 1),
                            Interpret(*graph, {input.Rows(row, 1)})[0]),
              0);
  }
}

std::string Refusal(const Dims& dims, const Body& body) {
  return std::string(OpenBatch(MakeGraph(dims, body)).status().message());
}

TEST(OpenBatch, OpensAClassifier) {
  ExpectOpens({1, 3, 4, 4}, [](Builder& b, Value x) {
    x = b.Reshape(ConvChannelsFirst(b, x, 2), {1, 32});
    return Softmax(b, Dense(b, x, Weights(b, {5, 32})), 1);
  });
}

TEST(OpenBatch, RepeatsAClassToken) {
  ExpectOpens({1, 4, 6}, [](Builder& b, Value x) {
    x = Concat(b, {Weights(b, {1, 1, 6}), x}, 1);
    return SliceAxis(b, b.Add(x, Weights(b, {1, 5, 6})), 1, 0, 2);
  });
}

TEST(OpenBatch, FollowsRowsThroughSequenceFirstAttention) {
  ExpectOpens({1, 5, 6}, [](Builder& b, Value x) {
    x = b.Reshape(b.Transpose(x, {1, 0, 2}), {5, 6});
    x = b.Reshape(Dense(b, x, Weights(b, {6, 6})), {5, 2, 3});
    x = b.Transpose(x, {1, 0, 2});
    x = MatMul(b, Softmax(b, MatMul(b, x, b.Transpose(x, {0, 2, 1})), 2), x);
    x = b.Reshape(b.Transpose(x, {1, 0, 2}), {5, 1, 6});
    return b.Transpose(x, {1, 0, 2});
  });
}

TEST(OpenBatch, TakesFirstSizesWithDifferentNames) {
  const GraphPtr graph =
      MakeGraph({{DType::kF32, {Dim::Symbol("a"), 4}},
                 {DType::kF32, {Dim::Symbol("b"), 4}}},
                [](Builder& b, const Values& x) {
                  const Value sum = b.Add(x[0], x[1]);
                  return Values{b.Reshape(sum, {b.dim(sum, 0), 2, 2})};
                });
  const Tensors unequal = {RandomTensor({3, 4}), RandomTensor({1, 4})};
  EXPECT_EQ(Interpret(*Must(OpenBatch(graph)), unequal)[0].shape(),
            (Shape{3, 2, 2}));
}

TEST(OpenBatch, SeesThroughAMaskIndexedByRanges) {
  const Dim n = Dim::Symbol("n");
  const Dim length = Dim::Symbol("length");
  const auto row_of = [&](Builder& b) {
    return b.Reshape(b.Emit(op::Iota{n}, {}), {n, 1, 1});
  };
  const auto flat = [&](const Dim& stride) {
    return [&, stride](Builder& b, Value x) {
      const Value indices = b.Add(b.Mul(row_of(b), b.FromSizes({stride})),
                                  b.Emit(op::Iota{length}, {}));
      return Gather(b, b.Reshape(x, {n * length}), indices, 0);
    };
  };
  const Body stacked = [&](Builder& b, Value x) {
    const auto whole = [&](Value v) {
      return Unsqueeze(b, Expand(b, v, {n, 1, length}), {-1});
    };
    const Values parts = {whole(row_of(b)),
                          whole(b.Emit(op::Iota{length}, {}))};
    return b.Emit(op::GatherNd{0}, {x, Concat(b, parts, -1)});
  };
  for (const Body& body : {Body(flat(length)), stacked}) {
    const GraphPtr graph = MakeGraph({n, length}, body);
    const Tensors inputs = {RandomTensor({3, 5})};
    EXPECT_TRUE(OpenBatch(graph).ok());
    EXPECT_EQ(RelativeError(Interpret(*Must(Optimize(graph)), inputs)[0],
                            Interpret(*graph, inputs)[0]),
              0);
  }
  EXPECT_THAT(Refusal({n, length}, flat(1)), HasSubstr("(Iota)"));
}

TEST(OpenBatch, RefusesOperationsAcrossRows) {
  const Dim n = Dim::Symbol("n");
  const std::vector<Body> bodies = {
      [](Builder& b, Value x) { return Softmax(b, x, 0); },
      [](Builder& b, Value x) { return b.Emit(op::CumulativeSum{0}, {x}); },
      [](Builder& b, Value x) {
        return b.Sub(x, Reduce(b, ReduceKind::kMean, x, {0}));
      },
      [&](Builder& b, Value x) { return SliceAxis(b, x, 0, n - 1, n, -1); },
      [](Builder& b, Value x) { return PadWith(b, x, {1, 0}, {-1, 0}, 0); },
      [](Builder& b, Value x) {
        return MatMul(b, MatMul(b, x, b.Transpose(x, {1, 0})), x);
      },
      [&](Builder& b, Value x) {
        return b.Mul(x, b.Cast(b.FromSizes({n}), DType::kF32));
      },
      [&](Builder& b, Value x) {
        const Value ramp = b.Cast(b.Emit(op::Iota{n}, {}), DType::kF32);
        return b.Add(x, b.Reshape(ramp, {n, 1}));
      },
      [&](Builder& b, Value x) {
        return b.Transpose(b.Reshape(x, {4, n}), {1, 0});
      },
      [](Builder& b, Value x) { return b.Add(x, Weights(b, {2, 4})); },
  };
  for (const Body& body : bodies) {
    EXPECT_THAT(Refusal({n, 4}, body), HasSubstr("does not keep rows apart"));
  }
}

TEST(OpenBatch, RefusesInputsAndOutputsWithoutABatch) {
  EXPECT_THAT(Refusal({2, 4}, Relu), HasSubstr("input \"x0\" is f32[2, 4]"));
  EXPECT_THAT(
      Refusal({1, 4}, [](Builder& b, Value x) { return b.Reshape(x, {4}); }),
      HasSubstr("output \"y0\""));
}

}  // namespace
}  // namespace inferry::test
