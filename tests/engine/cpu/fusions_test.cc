// Several nodes in one kernel must give what they give one by one.

#include <cmath>
#include <limits>

#include "engine/parallel/team.h"
#include "gtest/gtest.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"
#include "tests/engine/support/stops.h"

namespace inferry::cpu {
namespace {

using test::Must;
using test::Weights;
using Body = std::function<Value(Builder&, const Values&)>;

// With `open`, the graph leaves the first two sizes of the first input open.
void ExpectOneStep(const std::string& method, const test::Tensors& inputs,
                   bool open, const Body& body) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), ToDims(input.shape())});
  }
  for (int axis = 0; open && axis < 2; ++axis) {
    types[0].dims[axis] = Dim::Symbol("size");
  }
  const test::GraphPtr graph = test::MakeGraph(
      types, [&](Builder& b, const Values& x) { return Values{body(b, x)}; });
  const auto network =
      Must(Network::Create(graph, test::CpuContext(), {.warm_up = false}));
  test::Names methods;
  for (const StepReport& step : network->steps()) {
    if (step.backend != "view") methods.push_back(step.method);
  }
  EXPECT_EQ(methods, test::Names{method});
  const Tensor expected = test::Interpret(*graph, inputs)[0];
  for (const int width : {1, 2}) {
    EXPECT_LT(
        test::RelativeError(Must(network->Run(inputs, width))[0], expected),
        1e-5)
        << TypeString(inputs[0]);
  }
}

Value Layer(Builder& b, Random& random, Value x, int64_t outputs,
            const Window& window, int64_t groups = 1) {
  const Value filters = Weights(b, {outputs, window.size[0], window.size[1],
                                    b.dim(x, -1).value() / groups});
  x = Convolve(b, x, filters, Weights(b, {outputs}), window, groups);
  if (random.Coin()) return x;
  return b.Apply(random.Pick({UnaryKind::kClamp, UnaryKind::kSilu}), x, -1, 6);
}

TEST(Fusion, GatesOnTheChannelsOfAPointwiseLayer) {
  OnEachTarget(20, [](Random& random) {
    const Shape maps = {random.Int(1, 3), random.Int(2, 20), random.Int(1, 20),
                        random.Pick({3, 40, 400})};
    const int64_t outputs = random.Pick({2, 24, 300});
    ExpectOneStep("packed",
                  {random.Values(maps), random.Values({maps[0], 1, 1, maps[3]}),
                   random.Values({maps[0], maps[1], maps[2], outputs})},
                  false, [&](Builder& b, const Values& in) {
                    const int first = static_cast<int>(random.Int(0, 1));
                    const Value y =
                        Layer(b, random, b.Mul(in[first], in[1 - first]),
                              outputs, SquareWindow(1, 1, 0));
                    return random.Coin() ? y : b.Add(y, in[2]);
                  });
  });
}

TEST(Fusion, SeparableConvolutions) {
  OnEachTarget(40, [](Random& random) {
    const int64_t channels = random.Pick({3, 16, 21});
    const Shape shape = {random.Int(1, 3), random.Int(9, 30), random.Int(9, 26),
                         channels};
    ExpectOneStep("row by row", {random.Values(shape)}, random.Coin(),
                  [&](Builder& b, const Values& in) {
                    const int64_t parts = random.Int(1, 3);
                    const Window pixel = SquareWindow(1, 1, 0);
                    Window window = SquareWindow(random.Pick({3, 3, 5}),
                                                 random.Pick({1, 1, 2, 4}),
                                                 random.Int(0, 4));
                    window.dilations[0] = random.Pick({1, 1, 2});
                    Value x = in[0];
                    if (parts != 1)
                      x = Layer(b, random, x, random.Pick({19, 72}), pixel);
                    const int64_t wide = b.dim(x, -1).value();
                    x = Layer(b, random, x, wide, window, wide);
                    return parts != 2 ? Layer(b, random, x, channels, pixel)
                                      : x;
                  });
  });
}

TEST(Fusion, AnInvertedBottleneckWithItsResidual) {
  OnEachTarget(4, [](Random& random) {
    ExpectOneStep(
        "row by row", {random.Values({2, 14, 9, 24})}, random.Coin(),
        [&](Builder& b, const Values& in) {
          Value x = Layer(b, random, in[0], 40, SquareWindow(1, 1, 0));
          x = Layer(b, random, x, 40, SquareWindow(3, 1, 1), 40);
          return b.Add(Layer(b, random, x, 24, SquareWindow(1, 1, 0)), in[0]);
        });
  });
}

// An open height lets a stem, a pool and further layers join the chain.
Value ChainOfFewRows(Builder& b, Random& random, Value x) {
  const auto depthwise = [&](int64_t size, int64_t stride) {
    const int64_t wide = b.dim(x, -1).value();
    x = Layer(b, random, x, wide, SquareWindow(size, stride, size / 2), wide);
    if (random.Coin()) return;
    const Value negative = b.Apply(UnaryKind::kClamp, x,
                                   -std::numeric_limits<double>::infinity(), 0);
    x = b.Add(Relu(b, x), b.Mul(negative, Weights(b, {wide})));
  };
  const Window pixel = SquareWindow(1, 1, 0);
  const int64_t kind = random.Int(0, 3);
  const Value residual = b.Apply(UnaryKind::kCos, x);
  x = Layer(b, random, x, kind == 3 ? 32 : random.Pick({37, 136, 201}), pixel);
  if (kind == 3) {
    x = b.Emit(op::Pool{op::Pool::kMax, SquareWindow(3, 1, 1)}, {x});
    x = Layer(b, random, x, 201, pixel);
  }
  depthwise(random.Pick({3, 5}), kind == 0 ? 2 : 1);
  if (kind < 2) return x;
  return b.Add(Layer(b, random, x, b.dim(residual, -1).value(), pixel),
               residual);
}

TEST(Fusion, AChainOnFewRowsIsSharedByChannelsWithTheSameBits) {
  constexpr int kThreads = 24;
  const auto context =
      Must(Context::Create({.threads = kThreads, .cores = kThreads}));
  int64_t most_phases = 0;
  OnEachTarget(40, [&](Random& random) {
    const int64_t rows = random.Pick({1, 2, 7});
    const test::Tensors inputs = {
        random.Values({random.Pick({1, 1, 2}), rows, 41, 150})};
    const test::GraphPtr graph = test::MakeGraph(
        {Dim::Symbol("batch"), Dim::Symbol("height"), 41, 150},
        [&](Builder& b, Value x) { return ChainOfFewRows(b, random, x); });
    const auto network =
        Must(Network::Create(graph, *context, {.warm_up = false}));
    const test::Tensors alone = Must(network->Run(inputs, 1));
    EXPECT_LT(test::RelativeError(alone[0], test::Interpret(*graph, inputs)[0]),
              1e-5);
    for (const int width : {2, 3, 7, kThreads})
      EXPECT_TRUE(test::HaveSameBits(Must(network->Run(inputs, width)), alone))
          << width;

    const TaskLog log;
    Must(network->Run(inputs, kThreads));
    const std::vector<TaskLog::Loop>& shared = log.loops();
    const std::vector<StepReport> steps = network->steps();
    if (std::ranges::count(steps, "row by row", &StepReport::method) == 1)
      most_phases =
          std::max(most_phases, std::ssize(shared) - std::ssize(steps) + 1);
    if (steps.back().method == "row by row" && alone[0].shape()[3] > 128) {
      ASSERT_FALSE(shared.empty());
      EXPECT_GT(
          shared.back().tasks.size(),
          alone[0].shape()[0] * std::min<int64_t>(alone[0].shape()[1], 2));
    }
  });
  EXPECT_EQ(most_phases, 3);
}

// An open height counts as a large map.
TEST(Fusion, AStemWithTheLayersThatShrinkItsMap) {
  OnEachTarget(30, [](Random& random) {
    const Shape shape = {random.Int(1, 2), random.Int(12, 70),
                         random.Pick({9, 40, 135}), random.Pick({1, 3})};
    ExpectOneStep(
        "row by row", {random.Values(shape)}, true,
        [&](Builder& b, const Values& in) {
          const int64_t wide = random.Pick({16, 21});
          Value x = Layer(b, random, in[0], wide,
                          SquareWindow(random.Pick({3, 6}), 2, 2));
          if (random.Coin()) {
            return b.Emit(
                op::Pool{random.Pick({op::Pool::kMax, op::Pool::kAverage,
                                      op::Pool::kAverageWithPadding}),
                         SquareWindow(3, 2, 1), random.Coin()},
                {x});
          }
          for (const int64_t stride : {1, 2}) {
            x = Layer(b, random, x, wide, SquareWindow(3, stride, 1), wide);
            x = Layer(b, random, x, wide, SquareWindow(1, 1, 0));
          }
          return x;
        });
  });
}

TEST(Fusion, AChannelsFirstStemOfALargeMapWithItsPool) {
  OnEachTarget(1, [](Random& random) {
    ExpectOneStep("row by row", {random.Values({1, 3, 113, 110})}, false,
                  [&](Builder& b, const Values& x) {
                    const Value y = Layer(b, random, ToChannelsLast(b, x[0]),
                                          67, SquareWindow(3, 2, 1));
                    return b.Emit(
                        op::Pool{op::Pool::kMax, SquareWindow(3, 2, 1)}, {y});
                  });
  });
}

TEST(Fusion, ElementwiseChainsInOnePass) {
  OnEachTarget(60, [](Random& random) {
    using enum BinaryKind;
    const Shape shape = random.AnyShape(random.Int(2, 4));
    ExpectOneStep(
        "one pass",
        {random.Values(shape), random.Values(random.Narrowed(shape)),
         random.Values(random.Narrowed(shape))},
        false, [&](Builder& b, const Values& x) {
          Values made = {x[0], x[1], x[2], Weights(b, random.Narrowed(shape))};
          Value y = b.Sub(x[1], x[0]);
          for (int64_t count = random.Int(1, 8); count > 0; --count) {
            made.push_back(y);
            const Value other = made[random.Int(0, std::ssize(made) - 2)];
            const BinaryKind kind = random.Pick({kAdd, kMul, kMin, kMax});
            if (random.Int(0, 2) == 0) {
              y = b.Apply(random.Pick({UnaryKind::kTanh, UnaryKind::kSin}), y);
            } else {
              y = random.Coin() ? b.Apply(kind, y, other)
                                : b.Apply(kind, other, y);
            }
          }
          return y;
        });
  });
}

TEST(Fusion, AConvolutionOfAChannelsFirstPicture) {
  OnEachTarget(10, [](Random& random) {
    const Shape shape = {random.Int(1, 3), random.Pick({2, 3, 12}),
                         random.Int(7, 40), random.Int(7, 40)};
    ExpectOneStep("windowed", {random.Values(shape)}, false,
                  [&](Builder& b, const Values& x) {
                    return Layer(
                        b, random, ToChannelsLast(b, x[0]),
                        random.Pick({16, 21}),
                        SquareWindow(random.Pick({3, 4, 6, 7}),
                                     random.Int(1, 2), random.Int(0, 3)));
                  });
  });
}

// Part `index` of x[batch, length, 3 * heads * depth], as [batch, heads, ...].
Value Heads(Builder& b, Value x, int64_t index, int64_t heads,
            const Axes& order) {
  const int64_t width = b.dim(x, 2).value() / 3;
  x = SliceAxis(b, x, 2, index * width, width);
  return b.Transpose(
      b.Reshape(x, {b.dim(x, 0), b.dim(x, 1), heads, width / heads}), order);
}

Value WithoutNans(Builder& b, Value x) {
  return b.Select(Not(b, b.Apply(BinaryKind::kEqual, x, x)), b.ScalarLike(x, 0),
                  x);
}

TEST(Fusion, AttentionWithItsHeadsScaleAndMask) {
  OnEachTarget(30, [](Random& random) {
    const int64_t batch = random.Int(1, 2);
    const int64_t heads = random.Int(2, 3);
    const int64_t length = random.Pick({2, 7, 16, 70});
    const int64_t depth = random.Pick({2, 8, 35, 70});
    const bool guarded = random.Coin();
    Tensor mask =
        random.Values(random.Narrowed({batch, heads, length, length}));
    if (guarded) {
      std::fill_n(mask.mutable_values<float>().data(), mask.shape().back(),
                  -std::numeric_limits<float>::infinity());
    }
    ExpectOneStep(
        "attention",
        {random.Values({batch, length, 3 * heads * depth}, DType::kF32, 1),
         mask},
        false, [&](Builder& b, const Values& x) {
          const Value scale = b.ScalarLike(x[0], 0.5);
          Value queries = Heads(b, x[0], 0, heads, {0, 2, 1, 3});
          if (random.Coin()) queries = b.Mul(queries, scale);
          Value scores =
              MatMul(b, queries, Heads(b, x[0], 1, heads, {0, 2, 3, 1}));
          if (random.Coin()) scores = b.Div(scores, b.ScalarLike(scale, 3));
          if (guarded || random.Coin()) {
            scores = random.Coin() ? b.Add(scores, x[1]) : b.Add(x[1], scores);
          }
          Value weights = Softmax(b, scores, -1);
          if (guarded) weights = WithoutNans(b, weights);
          const Value y =
              MatMul(b, weights, Heads(b, x[0], 2, heads, {0, 2, 1, 3}));
          return random.Coin() ? b.Transpose(y, {0, 2, 1, 3}) : y;
        });
  });
}

TEST(Fusion, AttentionBetweenOperandsThatBroadcast) {
  OnEachTarget(25, [](Random& random) {
    const auto stack = [&](int64_t rows, int64_t columns) {
      return random.Values({random.Pick({1, 3}), rows, columns}, DType::kF32,
                           1);
    };
    const int64_t depth = random.Pick({0, 1, 9});
    const int64_t keys = random.Pick({0, 1, 20});
    ExpectOneStep("attention",
                  {stack(random.Pick({1, 60}), depth), stack(depth, keys),
                   stack(keys, random.Pick({1, 5}))},
                  random.Coin(), [](Builder& b, const Values& x) {
                    return MatMul(b, Softmax(b, MatMul(b, x[0], x[1]), -1),
                                  x[2]);
                  });
  });
}

TEST(Fusion, AScatterOfWholeRows) {
  Repeat(10, [](Random& random) {
    const int64_t count = random.Int(2, 30);
    ExpectOneStep(
        "by rows",
        {random.Values({10, 3, 5}), random.Values({count, 1, 1}, DType::kI64),
         random.Values({count, 3, 5})},
        false, [&](Builder& b, const Values& x) {
          return b.Emit(op::ScatterElements{0},
                        {x[0], Expand(b, x[1], {count, 3, 5}), x[2]});
        });
  });
}

TEST(Fusion, SlicesJoinedInOneCopy) {
  Repeat(6, [](Random& random) {
    ExpectOneStep("one copy", {random.Values({2, 3, 8, 6})}, random.Coin(),
                  [&](Builder& b, const Values& x) {
                    const Value odd =
                        SliceAxis(b, x[0], 3, 1, random.Int(0, 3), 2);
                    const Value backwards = SliceAxis(b, x[0], 3, 5, 4, -1);
                    return Concat(b, {odd, x[0], backwards}, 3);
                  });
  });
}

}  // namespace
}  // namespace inferry::cpu
