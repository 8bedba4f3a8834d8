// Loops that run on the same tensors in every turn, against sums by hand.

#include "engine/graph/compose.h"
#include "engine/graph/subgraph.h"
#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "tests/engine/support/graphs.h"
#include "tests/engine/support/stops.h"

namespace inferry::test {
namespace {

using testing::ElementsAre;

// Four turns of (a, b) = next(a, b), which collect the a that they start with.
std::vector<std::vector<float>> AfterFourTurns(
    const std::function<Values(Builder&, Value, Value)>& next) {
  const Type type = {DType::kF32, {1}};
  const GraphPtr graph =
      MakeGraph({type, type}, [&](Builder& b, const Values& in) {
        LoopBuilder loop(b, Dim(4));
        const Value first = loop.Carry(in[0]);
        const Value second = loop.Carry(in[1]);
        return loop.Finish(next(loop.body(), first, second), {first});
      });
  const Tensors inputs = {Floats({1}, {1}), Floats({1}, {2})};
  const auto network = Must(Network::Create(graph, CpuContext()));
  std::vector<std::vector<float>> all;
  for (const Tensor& output : Must(network->Run(inputs)))
    all.push_back(ToVector<float>(output));
  EXPECT_THAT(ToVector<float>(inputs[0]), ElementsAre(1));
  return all;
}

TEST(SteadyLoop, CollectsTheStateThatATurnStartsWith) {
  EXPECT_THAT(
      AfterFourTurns([](Builder& b, Value x, Value y) {
        return Values{b.Add(x, y), b.Mul(x, y)};
      }),
      ElementsAre(ElementsAre(41), ElementsAre(330), ElementsAre(1, 3, 5, 11)));
}

TEST(SteadyLoop, IsNotTakenWhereOneStateBecomesAnother) {
  EXPECT_THAT(
      AfterFourTurns(
          [](Builder& b, Value x, Value y) { return Values{y, b.Add(x, y)}; }),
      ElementsAre(ElementsAre(8), ElementsAre(13), ElementsAre(1, 2, 3, 5)));
}

TEST(SteadyLoop, StopsBetweenTurnsAndRefusesTooManyRowsBeforeTheFirst) {
  const GraphPtr graph =
      MakeGraph({{DType::kI64, {}}, {DType::kF32, {100}}},
                [](Builder& b, const Values& x) {
                  LoopBuilder loop(b, x[0], b.Scalar(DType::kBool, 1));
                  const Value next = Relu(loop.body(), loop.Carry(x[1]));
                  return loop.Finish({next}, {next});
                });
  const auto context = Must(Context::Create({.max_run_bytes = 1 << 20}));
  const auto network =
      Must(Network::Create(graph, *context, {.warm_up = false}));
  const auto run = [&](int64_t turns) {
    // Fewer than the turns that fit.
    const StopAfter stop(100);
    return network->Run(Tensors{Integers({}, {turns}), RandomTensor({100})})
        .status();
  };
  EXPECT_TRUE(run(10).ok());
  EXPECT_EQ(run(2000), StopAfter::Error());
  EXPECT_THAT(run(3000).ToString(), testing::HasSubstr("working memory"));
}

}  // namespace
}  // namespace inferry::test
