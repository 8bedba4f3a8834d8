// Products, convolutions and attention: with the driver's own libraries, with
// routines that take every spec, and with none.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "engine/tensor/convert.h"
#include "tests/engine/gpu/harness.h"
#include "tests/engine/gpu/test_device.h"

namespace inferry::test {
namespace {

using ::testing::ElementsAre;

class Products : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    rig.has_routines = GetParam() == "EveryRoutine";
    if (GetParam() != "Driver") own_ = ContextOn(MakeTestDevice(rig));
  }

  void Check(const Tensors& inputs, const Body& body,
             Precision precision = Precision::kF32) {
    SCOPED_TRACE(NameOf(precision));
    ExpectAgrees(inputs, body, own_ ? *own_ : GpuContext(), precision);
  }

  DeviceRig rig;

 private:
  std::unique_ptr<Context> own_;
};

INSTANTIATE_TEST_SUITE_P(Gpu, Products,
                         testing::Values("Driver", "EveryRoutine", "NoRoutine"),
                         [](const auto& info) { return info.param; });

TEST_P(Products, MatMulBroadcastsAndReadsTranspositions) {
  for (const auto& [left, right] :
       std::vector<std::pair<Shape, Shape>>{{{5, 7}, {7, 3}},
                                            {{4, 1, 9}, {1, 9, 6}},
                                            {{1, 5, 9}, {3, 9, 1}},
                                            {{2, 1, 5, 4}, {1, 3, 4, 6}},
                                            {{2, 3, 0}, {2, 0, 4}}}) {
    SCOPED_TRACE(ToString(left) + ToString(right));
    Check({RandomTensor(left), RandomTensor(right)},
          [](Builder& b, const Values& x) {
            return Values{MatMul(b, x[0], x[1])};
          });
  }
  Check({RandomTensor({3, 7, 5}), RandomTensor({6, 3, 15})},
        [](Builder& b, const Values& x) {
          const Value turned = b.Transpose(x[0], {0, 2, 1});
          return Values{MatMul(
              b, turned, b.Transpose(SliceAxis(b, x[1], 2, 1, 7), {1, 2, 0}))};
        });
  Check({RandomTensor({5, 7}), RandomTensor({7, 12})},
        [](Builder& b, const Values& x) {
          return Values{MatMul(b, x[0], SliceAxis(b, x[1], 1, 11, 5, -2))};
        });
}

TEST_P(Products, ConvolutionsOfEveryForm) {
  struct Form {
    Shape input;
    int64_t filters;
    int64_t groups;
    Window window;
  };
  for (const Form& form : std::vector<Form>{
           {{2, 9, 8, 5}, 6, 1, SquareWindow(3, 1, 1)},
           {{1, 9, 8, 8}, 8, 1, SquareWindow(1, 2, 0)},
           {{2, 5, 4, 7}, 3, 1, SquareWindow(1, 1, 0)},
           {{2, 8, 8, 3}, 8, 1, SquareWindow(4, 4, 0)},
           {{1, 11, 9, 3}, 4, 1, {{3, 2}, {2, 1}, {1, 3}, {0, 2}, {1, 0}}},
           {{2, 7, 7, 6}, 4, 2, SquareWindow(3, 2, 1)},
           {{2, 7, 6, 5}, 5, 5, SquareWindow(3, 1, 1)},
           {{1, 7, 6, 3}, 6, 3, SquareWindow(5, 2, 2)},
           {{2, 13, 5}, 3, 1, {{3}, {2}, {2}, {1}, {2}}},
           {{1, 4, 5, 4, 5},
            3,
            1,
            {{2, 3, 2}, {1, 2, 1}, {1, 1, 1}, {1, 0, 0}, {0, 1, 1}}}}) {
    SCOPED_TRACE(ToString(form.input));
    Check({RandomTensor(form.input)}, [&](Builder& b, const Values& x) {
      Shape shape = form.window.size;
      shape.insert(shape.begin(), form.filters);
      shape.push_back(form.input.back() / form.groups);
      return Values{Relu(
          b, Convolve(b, x[0], Weights(b, shape), Weights(b, {form.filters}),
                      form.window, form.groups))};
    });
  }
}

TEST_P(Products, TailsAreSharedWithTheEpilogue) {
  for (const int64_t size : {1, 3}) {
    rig.epilogues.clear();
    Check({RandomTensor({2, 5, 5, 8})}, [&](Builder& b, const Values& x) {
      const auto conv = [&] {
        return Convolve(b, x[0], Weights(b, {8, size, size, 8}),
                        Weights(b, {8}), SquareWindow(size, 1, size / 2));
      };
      const Value first = Relu(b, b.Add(conv(), x[0]));
      const Value second =
          Relu(b, b.Add(b.Apply(UnaryKind::kSilu, conv()), x[0]));
      return Values{first, second, b.Apply(UnaryKind::kTanh, conv())};
    });
    if (!rig.has_routines) continue;
    EXPECT_THAT(rig.epilogues,
                ElementsAre(gpu::Epilogue{true, true, gpu::Epilogue::kRelu},
                            gpu::Epilogue{true, false, gpu::Epilogue::kSilu},
                            gpu::Epilogue{true, false}));
  }
}

Body AttentionOver(int64_t batch, bool is_masked) {
  return [=](Builder& b, const Values& x) {
    const auto heads = [&](const Axes& order) {
      const Value projected =
          Dense(b, x[0], Weights(b, {16, 16}), Weights(b, {16}));
      return b.Transpose(b.Reshape(projected, {batch, 5, 2, 8}), order);
    };
    const Value queries = heads({0, 2, 1, 3});
    Value scores = MatMul(b, queries, heads({0, 2, 3, 1}));
    scores = b.Mul(scores, b.ScalarLike(scores, 0.0625));
    if (is_masked) scores = b.Add(scores, x[1]);
    const Value weights = Softmax(b, scores, 3);
    const Value joined =
        b.Transpose(MatMul(b, weights, heads({0, 2, 1, 3})), {0, 2, 1, 3});
    return Values{
        Dense(b, b.Reshape(joined, {batch, 5, 16}), Weights(b, {4, 16}))};
  };
}

TEST_P(Products, AttentionIsOneStepInEveryPrecision) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Tensor masks = Floats({2, 1, 1, 5}, {0, 0, 0, kLowest, kLowest,  //
                                             0, -INFINITY, 0, 0, 0});
  for (const Precision precision : {Precision::kF32, Precision::kF16}) {
    for (const int64_t batch : {1, 2}) {
      const Tensors inputs = {RandomTensor({batch, 5, 16}),
                              masks.Rows(0, batch)};
      const Body body = AttentionOver(batch, batch == 2);
      Check(inputs, body, precision);
      EXPECT_THAT(
          Load(GraphFor(inputs, body), GpuContext(), precision)->steps(),
          testing::Contains(testing::Field(&StepReport::method, "attention")));
    }
  }
  // All but f32 with a mask, which may be infinite.
  EXPECT_EQ(rig.attentions, GetParam() == "Driver" ? 0 : 3);
}

TEST(UnfusedAttention, KeepsItsFactorsIn16Bits) {
  DeviceRig rig = {.has_routines = true, .has_attention = false};
  ExpectAgrees({RandomTensor({2, 5, 16})}, AttentionOver(2, false),
               *ContextOn(MakeTestDevice(rig)), Precision::kF16);
  EXPECT_EQ(rig.widening_products, 1);
}

TEST(PackedAttention, AgreesWithReachAndBiasAndRefusesBadOffsets) {
  Tensors inputs = {RandomTensor({9, 24}),
                    RandomTensor({40, 24}),
                    RandomTensor({40, 24}),
                    Integers({5}, {0, 1, 1, 7, 9}),
                    Integers({5}, {0, 30, 32, 38, 40}),
                    RandomTensor({3, 5})};
  const auto attention = [](op::Attention op, int operands) -> Body {
    return [=](Builder& b, const Values& x) {
      return Values{b.Emit(op, Values(x.begin(), x.begin() + operands))};
    };
  };
  ExpectAgrees(inputs, attention({3}, 5));
  ExpectAgrees(inputs, attention({3, 2}, 6));
  const auto network = Load(GraphFor(inputs, attention({3}, 5)));
  Must(network->Run(inputs));
  for (const Shape& offsets :
       {Shape{1, 30, 32, 38, 40}, Shape{0, 30, 32, 38, 41},
        Shape{0, 1 << 30, 32, 38, 40}, Shape{0, -5, 32, 38, 40},
        Shape{0, 30, 32, 33, 40}}) {
    inputs[op::Attention::kKeyOffsets] = Integers({5}, offsets);
    EXPECT_TRUE(absl::IsInvalidArgument(network->Run(inputs).status()))
        << ToString(offsets);
  }
}

TEST(PackedAttention, AgreesWhereScoresAreNotFinite) {
  const Tensor offsets = Integers({3}, {0, 2, 21});
  // By head, a query sees: itself alone, a NaN after it, nothing, an infinity.
  const Tensor bias =
      Must(MakeTensor<float>(DType::kF32, {4, 3},
                             {-INFINITY, 0, -INFINITY, 0, 0, NAN, -INFINITY,
                              -INFINITY, -INFINITY, INFINITY, 0, 0}));
  ExpectAgrees({RandomTensor({21, 16}), RandomTensor({21, 16}),
                RandomTensor({21, 16}), offsets, offsets, bias},
               [](Builder& b, const Values& x) {
                 return Values{b.Emit(op::Attention{4}, x)};
               });
}

TEST(PackedAttention, AgreesForOddAndLargeDepthsAndHalfPrecisions) {
  for (const auto& [depth, precision] :
       {std::pair(1, Precision::kF32), std::pair(10, Precision::kBF16),
        std::pair(32, Precision::kF16), std::pair(128, Precision::kF32)}) {
    SCOPED_TRACE(depth);
    const Shape shape = {75, int64_t{2} * depth};
    const Tensor offsets = Integers({5}, {0, 3, 3, 70, 75});
    ExpectAgrees(
        {RandomTensor(shape), RandomTensor(shape), RandomTensor(shape), offsets,
         offsets},
        [](Builder& b, const Values& x) {
          return Values{b.Emit(op::Attention{2}, x)};
        },
        GpuContext(), precision);
  }
}

TEST_P(Products, ATrunkInEveryPrecision) {
  const Body trunk = [](Builder& b, const Values& x) {
    const Value stem = Relu(b, ConvChannelsFirst(b, x[0], 8));
    const Value deep =
        ConvChannelsFirst(b, ConvChannelsFirst(b, stem, 8, 3, 8), 8, 1);
    const Value pooled =
        Reduce(b, ReduceKind::kMean, Relu(b, b.Add(deep, stem)), {2, 3});
    return Values{Dense(b, b.Reshape(pooled, {2, 8}), Weights(b, {10, 8}))};
  };
  for (const Precision precision :
       {Precision::kTf32, Precision::kF16, Precision::kBF16}) {
    Check({RandomTensor({2, 3, 6, 6})}, trunk, precision);
  }
}

TEST(LargeProducts, WindowsAreCopiedInPieces) {
  // Too large for the reference back end, so this one is against the CPU's.
  const Tensors inputs = {RandomTensor({1, 250, 250, 32})};
  const GraphPtr graph = GraphFor(inputs, [](Builder& b, const Values& x) {
    const Value y = Convolve(b, x[0], Weights(b, {32, 3, 3, 32}),
                             Weights(b, {32}), SquareWindow(3, 1, 1));
    return Values{b.Add(y, x[0])};
  });
  EXPECT_LT(RelativeError(Must(Load(graph)->Run(inputs))[0],
                          Must(Load(graph, CpuContext())->Run(inputs))[0]),
            1e-5);
}

}  // namespace
}  // namespace inferry::test
