#include <thread>

#include "engine/graph/subgraph.h"
#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::unique_ptr<Network> Load(GraphPtr graph,
                              const Context& context = CpuContext()) {
  return Must(Network::Create(std::move(graph), context));
}

std::vector<float> FirstOutput(const Network& network, const Tensors& inputs) {
  return ToVector<float>(Must(network.Run(inputs))[0]);
}

std::string ErrorOf(const Network& network, const Tensors& inputs) {
  return network.Run(inputs).status().ToString();
}

TEST(Network, PlansWhatFollowsSuppressionForEachCount) {
  const auto network = Load(MakeGraph(
      {{DType::kF32, {1, 3, 4}}, {DType::kF32, {1, 1, 3}}},
      [](Builder& b, const Values& x) {
        const Value kept =
            b.Emit(op::NonMaxSuppression{Dim::Symbol("kept")},
                   {x[0], x[1], b.Scalar(DType::kI64, 9),
                    b.Scalar(DType::kF32, 0.5), b.Scalar(DType::kF32, 0.1)});
        const Value indices = Gather(b, kept, b.Scalar(DType::kI64, 2), 1);
        const Value boxes = Gather(b, Squeeze(b, x[0], {0}), indices, 0);
        return Values{
            MatMul(b, boxes, b.Constant(Floats({4, 1}, {1, 1, 1, 1})))};
      }));
  EXPECT_FALSE(network->batchable());
  EXPECT_EQ(network->steps().back().segment, 1);
  const Tensor boxes =
      Floats({1, 3, 4}, {0, 0, 9, 9, 0, 0, 9, 8, 20, 20, 30, 30});
  const auto sums = [&](const std::vector<float>& scores) {
    return FirstOutput(*network, {boxes, Floats({1, 1, 3}, scores)});
  };
  EXPECT_THAT(sums({0.7, 0.6, 0.9}), ElementsAre(100, 18));
  EXPECT_THAT(sums({0.6, 0.7, 0}), ElementsAre(17));
  EXPECT_THAT(sums({0, 0, 0}), ElementsAre());
}

TEST(Network, DrawsAnewInEachIterationAndRunButAlikeAfterEachLoad) {
  const auto load = [] {
    return Load(MakeGraph(Dims{1, 1}, [](Builder& b, Value x) {
      LoopBuilder loop(b, 2);
      const Value noise =
          Draw(loop.body(), op::Random::kUniform, DType::kF32, {}, 7);
      return b.Add(x, loop.Finish({}, {noise})[0]);
    }));
  };
  const auto network = load();
  EXPECT_FALSE(network->batchable());
  const Tensors zero = {Floats({1, 1}, {0})};
  const std::vector<float> first = FirstOutput(*network, zero);
  EXPECT_NE(first[0], first[1]);
  EXPECT_NE(FirstOutput(*network, zero), first);
  EXPECT_EQ(FirstOutput(*load(), zero), first);
}

TEST(Network, LoopsOverAnOpenLengthThatMayBeZero) {
  const auto network = Load(MakeGraph(
      {{DType::kF32, {Dim::Symbol("length"), 2}}},
      [](Builder& b, const Values& x) {
        LoopBuilder loop(b, b.dim(x[0], 0));
        const Value before = loop.Carry(b.Constant(Floats({2}, {10, 20})));
        const Value sum = loop.body().Add(before, loop.Row(x[0]));
        return loop.Finish({sum}, {sum});
      }));
  EXPECT_FALSE(network->batchable());
  const Tensors two = Must(network->Run(Tensors{Floats({2, 2}, {1, 2, 3, 4})}));
  EXPECT_THAT(ToVector<float>(two[0]), ElementsAre(14, 26));
  EXPECT_THAT(ToVector<float>(two[1]), ElementsAre(11, 22, 14, 26));
  const Tensors none = Must(network->Run(Tensors{Floats({0, 2}, {})}));
  EXPECT_THAT(ToVector<float>(none[0]), ElementsAre(10, 20));
  EXPECT_THAT(none[1].shape(), ElementsAre(0, 2));
}

TEST(Network, TakesEitherBranchWithItsOwnSize) {
  const Type vector = {DType::kF32, {2}};
  const Dim size = Dim::Symbol("size");
  const op::If choice = {
      MakeGraph(vector.dims, Relu),
      MakeGraph(vector.dims,
                [](Builder& b, Value x) { return Concat(b, {x, x}, 0); }),
      {{DType::kF32, {size}}},
      {size}};
  const auto network = Load(
      MakeGraph({{DType::kBool, {}}, vector}, [&](Builder& b, const Values& x) {
        const Value negated = b.Apply(UnaryKind::kNeg, x[1]);
        const Value y = b.Emit(choice, {x[0], x[1], negated});
        return Values{SliceAxis(b, y, 0, 1, size - 1)};
      }));
  const auto run = [&](double condition) {
    return FirstOutput(*network,
                       {Must(MakeTensor<double>(DType::kBool, {}, {condition})),
                        Floats({2}, {-1, 2})});
  };
  EXPECT_THAT(run(1), ElementsAre(2));
  EXPECT_THAT(run(0), ElementsAre(-2, 1, -2));
}

TEST(Network, ReadsSizesFromAnInput) {
  const auto network =
      Load(MakeGraph({{DType::kF32, {6}}, {DType::kI64, {2}}},
                     [](Builder& b, const Values& x) {
                       return Values{b.Reshape(x[0], b.ToSizes(x[1]))};
                     }));
  const Tensor x = RandomTensor({6});
  EXPECT_THAT(Must(network->Run(Tensors{x, Integers({2}, {3, 2})}))[0].shape(),
              ElementsAre(3, 2));
  EXPECT_THAT(ErrorOf(*network, {x, Integers({2}, {4, 2})}),
              HasSubstr("do not fill [4, 2]"));
  EXPECT_THAT(ErrorOf(*network, {x, Integers({2}, {-3, -2})}),
              HasSubstr("INVALID_ARGUMENT"));
}

TEST(Network, ReturnsInputsConstantsAndOneValueTwice) {
  const auto network =
      Load(MakeGraph({{DType::kF32, {2}}}, [](Builder& b, const Values& x) {
        const Value y = Relu(b, x[0]);
        return Values{x[0], b.Scalar(DType::kF32, 5), y, b.Reshape(y, {2, 1})};
      }));
  const Tensors outputs = Must(network->Run(Tensors{Floats({2}, {-1, 2})}));
  EXPECT_THAT(ToVector<float>(outputs[0]), ElementsAre(-1, 2));
  EXPECT_THAT(ToVector<float>(outputs[1]), ElementsAre(5));
  EXPECT_THAT(ToVector<float>(outputs[2]), ElementsAre(0, 2));
  EXPECT_EQ(RelativeError(outputs[3], Floats({2, 1}, {0, 2})), 0);
}

TEST(Network, NamesTheInputThatDoesNotFit) {
  const Type rows = {DType::kF32, {Dim::Symbol("n"), 2}};
  const auto network =
      Load(MakeGraph({rows, rows}, [](Builder& b, const Values& x) {
        return Values{b.Add(x[0], x[1])};
      }));
  const Tensor good = RandomTensor({3, 2});
  EXPECT_THAT(ErrorOf(*network, {good}), HasSubstr("expected 2 inputs, got 1"));
  EXPECT_THAT(ErrorOf(*network, {good, RandomTensor({3, 3})}),
              HasSubstr("input \"x1\" must be f32[n, 2], got f32[3, 3]"));
  EXPECT_THAT(ErrorOf(*network, {Integers({1, 2}, {1, 2}), good}),
              HasSubstr("input \"x0\" must be f32[n, 2], got i64[1, 2]"));
  EXPECT_THAT(ErrorOf(*network, {good, RandomTensor({1, 2})}),
              HasSubstr("\"n\" is 3 in input \"x0\""));
}

TEST(Network, NamesTheNodeOfABadIndex) {
  const auto network =
      Load(MakeGraph({{DType::kI64, {1}}}, [](Builder& b, const Values& x) {
        b.SetName("embedding");
        return Values{Gather(b, Weights(b, {4, 2}), x[0], 0)};
      }));
  EXPECT_THAT(ErrorOf(*network, {Integers({1}, {4})}),
              HasSubstr("\"embedding\" (Gather): index 4 is out of range"));
}

TEST(Network, RefusesARunPastItsMemoryLimit) {
  const auto context = Must(Context::Create({.max_run_bytes = 1 << 20}));
  const auto network = Load(MakeGraph({Dim::Symbol("n"), 1},
                                      [](Builder& b, Value x) {
                                        return b.Mul(x, b.Transpose(x, {1, 0}));
                                      }),
                            *context);
  EXPECT_THAT(ErrorOf(*network, {RandomTensor({40000, 1})}),
              HasSubstr("RESOURCE_EXHAUSTED"));
  EXPECT_TRUE(network->Run(Tensors{RandomTensor({100, 1})}).ok());
}

TEST(Network, KeepsItsPlansWithinTheirBound) {
  constexpr size_t kBound = 1 << 16;
  const auto context = Must(Context::Create({.plan_cache_bytes = kBound}));
  const auto network = Load(MakeGraph({Dim::Symbol("n")}, Relu), *context);
  for (int size = 1; size < 1000; ++size) {
    ASSERT_TRUE(network->Run(Tensors{RandomTensor({size})}).ok());
    ASSERT_LE(network->memory().plan_bytes, kBound);
  }
  EXPECT_GT(network->memory().plan_bytes, kBound / 2);
}

TEST(Network, ReusesItsArenaAlongAChain) {
  const auto context = Must(Context::Create({}));
  const auto chain = [](Builder& b, Value x) {
    for (int i = 0; i < 20; ++i) x = Softmax(b, x, i % 2);
    return x;
  };
  const auto network = Load(MakeGraph({2, 1024}, chain), *context);
  EXPECT_GT(network->memory().arena_bytes, 0);
  EXPECT_LE(network->memory().arena_bytes, sizeof(float) * 2 * 2048);
}

TEST(Network, RefusesFixedSizesThatItCannotTake) {
  const GraphPtr graph = MakeGraph(
      {1, Dim::Symbol("w")},
      [](Builder& b, Value x) { return Dense(b, x, Weights(b, {2, 8})); });
  NetworkOptions options = {.example_inputs = {RandomTensor({1, 9})}};
  EXPECT_TRUE(Network::Create(graph, CpuContext(), options).ok());
  options.example_sizes_are_fixed = true;
  EXPECT_THAT(Network::Create(graph, CpuContext(), options).status().ToString(),
              HasSubstr("expected 8 input channels"));
}

TEST(Network, ProfilesEachStepWithItsSizesAndOperations) {
  const auto network =
      Load(MakeGraph({Dim::Symbol("n"), 8}, [](Builder& b, Value x) {
        return Softmax(b, Dense(b, x, Weights(b, {4, 8})), 1);
      }));
  const auto timings = Must(network->Profile(Tensors{RandomTensor({3, 8})}));
  ASSERT_EQ(timings.size(), 2);
  EXPECT_EQ(timings[0].step.output, "f32[3, 4]");
  EXPECT_EQ(timings[0].flops, 2 * 3 * 4 * 8);
  EXPECT_EQ(timings[1].step.operation, "Softmax");
  EXPECT_GE(timings[1].start, timings[0].start + timings[0].duration);
}

TEST(Network, ReleasesItsGraph) {
  GraphPtr graph = MakeGraph({1, 3}, Relu);
  const std::weak_ptr<const Graph> watcher = graph;
  const auto network = Load(std::move(graph));
  EXPECT_TRUE(watcher.expired());
}

TEST(Network, GivesOverlappingRunsTheirOwnAnswers) {
  const GraphPtr graph = MakeGraph(
      {Dim::Symbol("n"), 3, Dim::Symbol("h"), 8}, [](Builder& b, Value x) {
        return ConvChannelsFirst(b, Relu(b, ConvChannelsFirst(b, x, 16)), 4);
      });
  const auto network = Load(graph);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 6; ++i) {
    const Tensors inputs = {RandomTensor({1 + i % 2, 3, 4 + i % 3, 8})};
    threads.emplace_back([&, inputs, expected = Interpret(*graph, inputs)[0]] {
      for (int run = 0; run < 50; ++run) {
        EXPECT_LT(RelativeError(Must(network->Run(inputs))[0], expected), 1e-5);
      }
    });
  }
}

TEST(Context, NamesTheContextsThereAre) {
  EXPECT_THAT(Context::Create({.name = "tpu"}).status().ToString(),
              HasSubstr("unknown context \"tpu\"; expected cpu, gpu:N, cuda:N, "
                        "opencl:N or reference"));
}

}  // namespace
}  // namespace inferry::test
