// The number of threads must not change one bit of an answer.

#include <string>

#include "gmock/gmock.h"
#include "tests/engine/runtime/graph_maker.h"
#include "tests/engine/support/stops.h"

namespace inferry::test {
namespace {

constexpr int kThreads = 24;

// Returns the steps' methods.
Names ExpectSameBitsAtEveryWidth(const GraphPtr& graph, const Tensor& input) {
  static const auto kOne = Must(Context::Create({.threads = 1}));
  static const auto kMany =
      Must(Context::Create({.threads = kThreads, .cores = kThreads}));
  const Tensors inputs = {input};
  const Tensors expected = Must(
      Must(Network::Create(graph, *kOne, {.warm_up = false}))->Run(inputs));
  const auto network = Must(Network::Create(graph, *kMany, {.warm_up = false}));
  for (const int width : {2, 3, 7, kThreads})
    EXPECT_TRUE(HaveSameBits(Must(network->Run(inputs, width)), expected))
        << width << " threads";
  Names methods;
  for (const StepReport& step : network->steps())
    methods.push_back(step.method);
  return methods;
}

TEST(Threads, LeaveTheBitsOfRandomGraphsAlone) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomGraph made = MakeRandomGraph(seed);
    ExpectSameBitsAtEveryWidth(made.graph, made.input.Rows(0, 1));
  }
}

TEST(Batches, LeaveTheBitsOfThinProductsAlone) {
  for (const int64_t outputs : {1, 3, 300}) {
    const GraphPtr graph =
        MakeGraph({Dim::Symbol("batch"), 500}, [&](Builder& b, Value x) {
          return Dense(b, x, Weights(b, {outputs, 500}), Weights(b, {outputs}));
        });
    const auto network = Must(Network::Create(graph, CpuContext()));
    const Tensor rows = RandomTensor({19, 500});
    EXPECT_TRUE(
        HaveSameBits(Must(network->Run(Tensors{rows.Rows(2, 1)})),
                     Tensors{Must(network->Run(Tensors{rows}))[0].Rows(2, 1)}))
        << outputs;
  }
}

TEST(Threads, LeaveTheBitsOfLayersOfManyTasksAlone) {
  const Shape shape = {1, 3, 272, 272};
  const GraphPtr graph = MakeGraph(ToDims(shape), [](Builder& b, Value x) {
    const auto conv = [&](int64_t outputs, const Window& window,
                          int64_t groups = 1) {
      const Value filters = Weights(b, {outputs, window.size[0], window.size[1],
                                        b.dim(x, 3).value() / groups});
      x = b.Apply(
          UnaryKind::kSin,
          Convolve(b, x, filters, Weights(b, {outputs}), window, groups));
    };
    x = ToChannelsLast(b, x);
    x = Convolve(b, x, Weights(b, {64, 7, 7, 3}), Weights(b, {64}),
                 SquareWindow(7, 1, 3));
    x = b.Emit(op::Pool{op::Pool::kMax, SquareWindow(3, 2, 1)}, {x});
    conv(64, SquareWindow(3, 2, 1), 64);
    conv(64, SquareWindow(3, 1, 1));
    conv(64, SquareWindow(3, 2, 1));
    conv(64, {{3, 3}, {1, 1}, {6, 6}, {6, 6}, {6, 6}});
    conv(64, SquareWindow(3, 1, 1), 8);
    conv(128, SquareWindow(1, 1, 0));
    x = b.Reshape(x, {1, 34 * 34, 128});
    const Value turned = b.Transpose(b.Apply(UnaryKind::kTanh, x), {0, 2, 1});
    x = MatMul(b, Softmax(b, MatMul(b, x, turned), -1), x);
    x = b.Sub(x, Reduce(b, ReduceKind::kMean, x, {1, 2}));
    return MatMul(b, b.Transpose(b.Apply(UnaryKind::kCos, x), {0, 2, 1}), x);
  });
  EXPECT_THAT(
      ExpectSameBitsAtEveryWidth(graph, RandomTensor(shape)),
      testing::IsSupersetOf({"row by row", "Winograd 4x4", "windowed",
                             "tap by tap", "oneDNN", "packed", "attention"}));
}

}  // namespace
}  // namespace inferry::test
