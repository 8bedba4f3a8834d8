// Seeded random graphs go through every pass, the planner and the CPU back end,
// and must give what their nodes define.

#include <algorithm>
#include <numeric>
#include <random>

#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

class GraphMaker {
 public:
  GraphMaker(Builder& b, Value input, int seed)
      : b_(b), random_(seed), values_{input} {}

  Values Make() {
    for (int i = 0; i < 14; ++i) values_.push_back(Step(Recent()));
    return {values_.back(), Recent()};
  }

 private:
  int Below(int64_t count) { return static_cast<int>(random_() % count); }
  Value Recent() {
    const int back = Below(4) == 0 ? Below(std::ssize(values_)) : 0;
    return values_[values_.size() - 1 - back];
  }
  // Seldom the first, so that many graphs are batchable.
  int Axis(Value x) { return Below(12) == 0 ? 0 : 1 + Below(b_.rank(x) - 1); }
  Shape ShapeOf(Value x) { return ConstantShape(b_.dims(x)).value_or(Shape{}); }

  // An earlier value of the same shape, or else a constant that broadcasts.
  Value Partner(Value x) {
    for (const Value other : values_) {
      if (b_.type(other) == b_.type(x) && Below(2) == 0) return other;
    }
    Shape shape = ShapeOf(x);
    for (int64_t& size : shape) size = Below(3) == 0 ? size : 1;
    return Weights(b_, shape);
  }

  Value Transposed(Value x) {
    Axes order(b_.rank(x));
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin() + (Below(6) == 0 ? 0 : 1), order.end(), random_);
    return b_.Transpose(x, order);
  }

  Value Reshaped(Value x) {
    Shape shape = ShapeOf(x);
    const int axis = Axis(x);
    if (shape.size() > 4 || (shape.size() > 2 && Below(2) == 0)) {
      const int first = std::min(axis, b_.rank(x) - 2);
      shape[first] *= shape[first + 1];
      shape.erase(shape.begin() + first + 1);
    } else {
      const int64_t factor = std::gcd(shape[axis], 1 + Below(3));
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis + Below(2), factor);
    }
    return b_.Reshape(x, ToDims(shape));
  }

  Value Grown(Value x) {
    if (ElementCount(ShapeOf(x)) > 500) return Sliced(x);
    if (Below(2) == 0) return Concat(b_, {x, Relu(b_, x)}, Axis(x));
    Dims before(b_.rank(x), 0);
    Dims after = before;
    before[Axis(x)] = 1;
    after[Axis(x)] = 2;
    return PadWith(b_, x, before, after, Below(2));
  }

  Value Sliced(Value x) {
    const int axis = Axis(x);
    return SliceAxis(b_, x, axis, 0, CeilDiv(b_.dim(x, axis), 2), 1 + Below(2));
  }

  Value Step(Value x) {
    switch (Below(14)) {
      case 0:
        return Relu(b_, x);
      case 1:
        return b_.Mul(x, b_.Apply(UnaryKind::kSigmoid, x));
      case 2:
        return b_.Mul(x, Partner(x));
      case 3:
        return b_.Add(Partner(x), x);
      case 4:
        return Transposed(x);
      case 5:
      case 6:
        return Reshaped(x);
      case 7:
        return Grown(x);
      case 8:
        return Sliced(x);
      case 9:
        return b_.Add(x, Reduce(b_, ReduceKind::kMax, x, {Axis(x)}));
      case 10:
        return Softmax(b_, x, Axis(x));
      default:
        if (b_.rank(x) == 4)
          return ConvChannelsFirst(b_, x, 4, 1 + 2 * Below(2));
        return Dense(b_, x, Weights(b_, {4, b_.dim(x, -1).value()}));
    }
  }

  Builder& b_;
  std::mt19937 random_;
  Values values_;
};

TEST(RandomGraphs, RunAsTheirNodesDefineAloneAndInBatches) {
  constexpr int kGraphs = 400;
  int batchable = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    const GraphPtr graph = MakeGraph({{DType::kF32, {1, 4, 3, 6}}},
                                     [&](Builder& b, const Values& x) {
                                       return GraphMaker(b, x[0], seed).Make();
                                     });
    const auto network =
        Must(Network::Create(graph, CpuContext(), {.warm_up = false}));
    const int rows = network->batchable() ? 3 : 1;
    batchable += network->batchable() ? 1 : 0;
    const Tensor input = RandomTensor({rows, 4, 3, 6});
    const Tensors outputs = Must(network->Run(Tensors{input}));
    for (int row = 0; row < rows; ++row) {
      const Tensors expected = Interpret(*graph, {input.Rows(row, 1)});
      for (size_t i = 0; i < outputs.size(); ++i) {
        ASSERT_LT(
            RelativeError(rows == 1 ? outputs[i] : outputs[i].Rows(row, 1),
                          expected[i]),
            1e-4)
            << "seed " << seed;
      }
    }
  }
  EXPECT_GT(batchable, kGraphs / 4);
  EXPECT_LT(batchable, kGraphs);
}

}  // namespace
}  // namespace inferry::test
