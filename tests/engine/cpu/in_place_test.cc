// Concats and slices whose tensors lie inside one another must give what
// copying gives.

#include <algorithm>

#include "gtest/gtest.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

using test::Must;
using test::Names;
using Outputs = std::function<Values(Builder&, const Values&)>;

// Checks the outputs, and returns the operations that did any work.
Names WorkOf(const Tensor& input, const Outputs& body) {
  const test::GraphPtr graph =
      test::MakeGraph({{DType::kF32, ToDims(input.shape())}}, body);
  const auto network =
      Must(Network::Create(graph, test::CpuContext(), {.warm_up = false}));
  const test::Tensors inputs = {input};
  const test::Tensors expected = test::Interpret(*graph, inputs);
  for (const int width : {1, 2}) {
    const test::Tensors actual = Must(network->Run(inputs, width));
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_LT(test::RelativeError(actual[i], expected[i]), 1e-5) << i;
    }
  }
  Names work;
  for (const StepTiming& timing : Must(network->Profile(inputs))) {
    work.push_back(timing.step.operation);
  }
  return work;
}

int64_t Channels(Builder& b, Value x) { return b.dim(x, -1).value(); }

Value SameConv(Builder& b, Value x, int64_t outputs, int64_t size,
               int64_t groups = 1) {
  const int64_t depth = Channels(b, x) / groups;
  const Value filters = test::Weights(b, {outputs, size, size, depth});
  return Convolve(b, x, b.Div(filters, b.ScalarLike(filters, size * 2)),
                  test::Weights(b, {outputs}), SquareWindow(size, 1, size / 2),
                  groups);
}

TEST(InPlace, ABlockThatSplitsAndJoinsChannelsCopiesNothing) {
  Random random;
  EXPECT_EQ(WorkOf(random.Values({2, 5, 6, 12}),
                   [](Builder& b, const Values& x) {
                     const Value part = SliceAxis(b, x[0], 3, 3, 7);
                     const Value near = SameConv(b, part, 5, 1);
                     const Value far = SameConv(b, near, 9, 3);
                     return Values{Concat(b, {near, far}, 3)};
                   }),
            (Names{"Conv 1x1", "Conv 3x3"}));
}

TEST(InPlace, ADetectorsLevelsAreWrittenIntoItsOutput) {
  Random random;
  const auto levels = [](Builder& b, const Values& x) {
    Values rows;
    for (const int64_t size : {1, 3}) {
      const Value head = Concat(
          b, {SameConv(b, x[0], 4, size), SameConv(b, x[0], 6, size)}, 3);
      rows.push_back(b.Reshape(head, {b.dim(head, 0), 20, 10}));
    }
    return Values{Concat(b, rows, 1)};
  };
  EXPECT_EQ(
      std::ranges::count(WorkOf(random.Values({1, 4, 5, 3}), levels), "Concat"),
      0);
  // In a batch, a level's rows are not together.
  EXPECT_EQ(
      std::ranges::count(WorkOf(random.Values({2, 4, 5, 3}), levels), "Concat"),
      1);
}

// Maps of one height and width, made from one another at random.
class MapMaker {
 public:
  MapMaker(Builder& b, Random& random, Value input)
      : b_(b), random_(random), maps_{input} {}

  Values Make() {
    for (int i = 0; i < 12; ++i) maps_.push_back(Step(Recent()));
    return {maps_.back(), SameConv(b_, Recent(), 2, 1), Recent()};
  }

 private:
  Value Recent() {
    const int64_t last = std::ssize(maps_) - 1;
    return maps_[random_.Int(std::max<int64_t>(last - 2, 0), last)];
  }

  Value WithTail(Value y) {
    if (random_.Coin()) {
      y = b_.Apply(random_.Pick({UnaryKind::kClamp, UnaryKind::kSilu}), y, -1,
                   6);
    }
    for (const Value other : maps_) {
      if (b_.type(other) != b_.type(y) || random_.Coin()) continue;
      y = b_.Add(y, other);
      return random_.Coin() ? b_.Apply(UnaryKind::kTanh, y) : y;
    }
    return y;
  }

  Value Sliced(Value x, int axis) {
    const int64_t size = b_.dim(x, axis).value();
    const int64_t kept = CeilDiv(size, 2);
    return SliceAxis(b_, x, axis, random_.Int(0, size - kept), kept);
  }

  // Joins along the height, and takes as many rows again.
  Value Shifted(Value x) {
    const Value joined =
        Concat(b_, {x, SameConv(b_, x, Channels(b_, x), 1)}, 1);
    return SliceAxis(b_, joined, 1, 2, b_.dim(x, 1));
  }

  Value Step(Value x) {
    const int64_t channels = Channels(b_, x);
    const int64_t outputs = random_.Pick({5, 16, 32});
    if (channels > 64) return Sliced(x, 3);
    switch (random_.Int(0, 10)) {
      case 0:
        return WithTail(SameConv(b_, x, outputs, 1));
      case 1:
        return WithTail(SameConv(b_, x, outputs, 3));
      case 2:
        return WithTail(SameConv(b_, x, channels, 3, channels));
      case 3:
        return b_.Emit(op::Pool{random_.Pick({op::Pool::kMax,
                                              op::Pool::kAverageWithPadding}),
                                SquareWindow(3, 1, 1)},
                       {x});
      case 4:
        return b_.Emit(op::Resize{b_.dims(x)}, {Sliced(x, random_.Int(1, 2))});
      case 5:
        return Sliced(x, 3);
      case 6:
        return Shifted(x);
      case 7:
        return b_.Apply(UnaryKind::kTanh, x);
      default:
        return Concat(
            b_, {x, WithTail(SameConv(b_, Recent(), outputs, 1)), Recent()}, 3);
    }
  }

  Builder& b_;
  Random& random_;
  Values maps_;
};

TEST(InPlace, RandomGraphsOfLayersConcatsAndSlices) {
  OnEachTarget(60, [](Random& random) {
    WorkOf(random.Values({random.Int(1, 2), 5, 6, 16}),
           [&](Builder& b, const Values& x) {
             return MapMaker(b, random, x[0]).Make();
           });
  });
}

TEST(InPlace, WinogradReadsAddsAndWritesPartsOfWiderMaps) {
  OnEachTarget(2, [](Random& random) {
    const UnaryKind kind = random.Pick({UnaryKind::kClamp, UnaryKind::kSilu});
    const Names work = WorkOf(
        random.Values({1, 17, 18, 101}), [&](Builder& b, const Values& x) {
          const Value y = SameConv(b, SliceAxis(b, x[0], 3, 2, 47), 53, 3);
          const Value sum =
              b.Add(b.Apply(kind, y, -1, 6), SliceAxis(b, x[0], 3, 48, 53));
          return Values{Concat(b, {SameConv(b, x[0], 9, 1), sum}, 3)};
        });
    EXPECT_EQ(work.size(), 2);
  });
}

}  // namespace
}  // namespace inferry::cpu
