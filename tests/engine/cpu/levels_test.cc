// The kernels on 8-bit levels. Most scales here are powers of two, with which
// no step rounds, so that the levels must equal the reference's, ties included.

#include "engine/backends/cpu/simd/levels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/evaluate.h"
#include "engine/graph/fixed_point.h"
#include "engine/tensor/convert.h"
#include "tests/engine/cpu/conv_cases.h"
#include "tests/engine/cpu/harness.h"

namespace inferry::cpu {
namespace {

using enum op::IntegerConv::Operand;
constexpr DType kU8 = DType::kU8;
constexpr DType kI8 = DType::kI8;
constexpr DType kF32 = DType::kF32;

template <typename Draw>
Tensor Filled(DType dtype, const Shape& shape, Draw draw) {
  std::vector<double> values(ElementCount(shape));
  std::ranges::generate(values, draw);
  return MakeTensor(dtype, shape, values).value();
}

Tensor Between(Random& random, DType dtype, const Shape& shape, int low,
               int high, double step = 1) {
  return Filled(dtype, shape, [&] {
    return static_cast<double>(random.Int(low, high)) * step;
  });
}

Tensor AnyLevels(Random& random, const Shape& shape, DType dtype = kU8) {
  const int low = dtype == kU8 ? 0 : -128;
  return Between(random, dtype, shape, low, low + 255);
}

Quantization AnyQuantization(Random& random, Ties ties = Ties::kToEven) {
  return {kU8, random.Pick({0.25F, 0.5F, 1.0F}), random.Pick({0, 3, 128, 255}),
          ties};
}

Ties AnyTies(Random& random) {
  return random.Pick({Ties::kToEven, Ties::kAway});
}

std::optional<op::Unary> AnyClamp(Random& random) {
  if (random.Coin()) return std::nullopt;
  return op::Unary{UnaryKind::kClamp, random.Pick({0.0, -9.0}),
                   random.Pick<double>({20, INFINITY})};
}

// Exact sums, of filters that are small, full-range s8, or u8 with zero points.
Case SumsCase(Random& random, Sliding sliding, int64_t depth, int64_t outputs,
              int64_t groups = 1) {
  sliding.input.push_back(depth * groups);
  Shape shape = sliding.window.size;
  shape.insert(shape.begin(), outputs);
  shape.push_back(depth);
  const DType dtype = random.Pick({kI8, kI8, kU8});
  const bool is_small = dtype == kI8 && random.Coin();
  return {.op = op::IntegerConv{{sliding.window, groups}},
          .inputs = {AnyLevels(random, sliding.input), AnyLevels(random, {}),
                     is_small ? Between(random, kI8, shape, -40, 40)
                              : AnyLevels(random, shape, dtype),
                     is_small || random.Coin()
                         ? Between(random, dtype, {outputs}, 0, 0)
                         : AnyLevels(random, {outputs}, dtype)},
          .constants = {kFilters, kFilterZeros},
          .open = random.Coin()};
}

// Gives `test` an output stage of its own choosing, or none.
Case WithAnyTail(Random& random, Case test) {
  if (random.Int(0, 3) == 0) return test;
  const Tensor sums = reference::Evaluate(test.op, test.inputs).value()[0];
  auto& op = std::get<op::IntegerConv>(test.op);
  const Shape vector = {sums.shape().back()};
  op.scaled = true;
  test.inputs.push_back(
      Filled(kF32, vector, [&] { return random.Pick({0x1p-9, 0x1p-12}); }));
  test.inputs.push_back(Between(random, kF32, vector, -40, 40, 0.25));
  if (random.Int(0, 2) > 0) op.output = AnyQuantization(random);
  op.conv.activation = AnyClamp(random);
  if (random.Coin()) {
    op.conv.residual = true;
    op.conv.final_activation = AnyClamp(random);
    if (random.Coin()) op.before_residual = AnyQuantization(random);
    if (random.Coin()) op.residual = AnyQuantization(random);
    test.inputs.push_back(
        op.residual ? AnyLevels(random, sums.shape())
                    : Between(random, kF32, sums.shape(), -99, 99, 0.25));
  } else if (random.Int(0, 2) == 0) {
    op.conv.activation = op::Unary{UnaryKind::kSilu};
    test.tolerance = 1e-5;
    // A large x is its own SiLU but for the last bit, which decides a tie.
    test.near_ties = 0.02;
  }
  return test;
}

TEST(IntegerConv, AnyWindowAndGroups) {
  OnEachTarget(50, [](Random& random) {
    const int64_t groups = random.Pick({1, 1, 1, 2, 5});
    ExpectAgrees(WithAnyTail(
        random,
        SumsCase(
            random, AnySliding(random, random.Int(1, 3), random.Int(0, 4) == 0),
            random.Pick({1, 3, 4, 6, 16}),
            groups * random.Pick({1, 2, 7, groups > 1 ? 17 : 40}), groups)));
  });
}

TEST(IntegerConv, DenseInEveryHeightOfTile) {
  OnEachTarget(25, [](Random& random) {
    ExpectAgrees(WithAnyTail(
        random,
        SumsCase(random, {{}, {random.Pick({1, 5, 13, 49, 64, 250})}},
                 random.Pick({2, 33, 128}), random.Pick({2, 16, 48, 67}))));
  });
}

// The plain loop would pass every other test.
TEST(IntegerConv, UsesTheInstructionsOfTheEmulatedProcessor) {
  const char* const method = std::getenv("INFERRY_TEST_INT8_METHOD");
  if (method == nullptr) GTEST_SKIP() << "scripts/test_arm64.sh runs it";
  Random random;
  EXPECT_EQ(std::string(KernelOf(SumsCase(random, {{}, {13}}, 64, 16)).method),
            method);
}

TEST(IntegerConv, Depthwise) {
  OnEachTarget(50, [](Random& random) {
    const int64_t channels = random.Pick({1, 3, 4, 8, 16, 24, 50});
    ExpectAgrees(WithAnyTail(
        random,
        SumsCase(random,
                 AnySliding(random, random.Int(1, 2), random.Int(0, 4) == 0), 1,
                 channels, channels)));
  });
}

TEST(IntegerConv, MapsOfSeveralTasks) {
  OnEachTarget(4, [](Random& random) {
    const int64_t stride = random.Int(1, 2);
    const Sliding sliding = {{{3, 3}, {stride, stride}, {1, 1}, {1, 0}, {1, 2}},
                             {2, 23 * stride, 48}};
    const int64_t groups = random.Pick({1, 8});
    ExpectAgrees(WithAnyTail(
        random, SumsCase(random, sliding, groups == 1 ? 3 : 1, 8, groups)));
  });
}

TEST(IntegerConv, FixedPointRequantization) {
  // 11 / 8 is 5.5 / 4, which goes up to 6 / 4 and away to 2; -5.5 goes up to
  // -5.
  EXPECT_EQ(FixedPointSteps(10, 1, 1 << 30, 2), 2);
  EXPECT_EQ(FixedPointSteps(-11, 0, 1 << 30, 2), -1);
  EXPECT_EQ(FixedPointSteps(-12, 0, 1 << 30, 2), -2);
  OnEachTarget(20, [](Random& random) {
    const int64_t channels = random.Pick({3, 8, 50});
    const bool is_depthwise = random.Coin();
    Case test =
        SumsCase(random, AnySliding(random, 2, false), is_depthwise ? 1 : 5,
                 channels, is_depthwise ? channels : 1);
    auto& op = std::get<op::IntegerConv>(test.op);
    op.scaled = true;
    op.conv.activation = AnyClamp(random);
    op.output = {kU8, 0.37F, 100, Ties::kAway};
    const Tensor scales = Filled(DType::kF64, {channels}, [&] {
      return random.Pick({0.3, 0.0131, 0.00047, 0.37 / 512, 1e-12});
    });
    size_t i = 0;
    const Tensor bias = Filled(kF32, {channels}, [&] {
      return scales.values<double>()[i++] *
             static_cast<double>(random.Int(-9999, 9999));
    });
    ASSERT_TRUE(FixedPointOf(op, scales, bias).has_value());
    test.inputs.insert(test.inputs.end(), {scales, bias});
    test.constants.insert(test.constants.end(), {kScales, kBias});
    ExpectAgrees(test);
  });
}

// A dense layer whose every filter repeats `weights`, on inputs of 255.
Case ExtremeCase(DType dtype, const std::vector<double>& weights, double zero) {
  size_t i = 0;
  return {.op = op::IntegerConv{},
          .inputs = {Filled(kU8, {9, 64}, [] { return 255; }),
                     Filled(kU8, {}, [] { return 0; }),
                     Filled(dtype, {33, 64},
                            [&] { return weights[i++ % weights.size()]; }),
                     Filled(dtype, {33}, [&] { return zero; })},
          .constants = {kFilters, kFilterZeros}};
}

TEST(IntegerConv, WeightsThatWouldSaturateAreExact) {
  OnEachTarget(1, [](Random&) {
    // At each limit, and one past it.
    for (const double weight : {16, 17, 21, 22, 32, 33, 64, 65, 127}) {
      ExpectAgrees(ExtremeCase(kI8, {weight}, 0));
      ExpectAgrees(ExtremeCase(kI8, {-weight}, 0));
    }
    for (const std::vector<double>& weights :
         std::vector<std::vector<double>>{{-128},
                                          {127, 1},
                                          {127, 2},
                                          {-128, 0},
                                          {-128, -1},
                                          {127, -128},
                                          {32, 32, 0, 0, 32, 33, 0, 0}}) {
      ExpectAgrees(ExtremeCase(kI8, weights, 0));
    }
    ExpectAgrees(ExtremeCase(kU8, {255}, 0));
    ExpectAgrees(ExtremeCase(kU8, {0}, 255));
    ExpectAgrees(ExtremeCase(kI8, {127, -128}, -128));
    ExpectAgrees(ExtremeCase(kU8, {7}, 7));
  });
}

TEST(IntegerConv, SafeWeightsTakeTheFasterInstructions) {
  const auto kernel_for = [](double weight) {
    const auto graph = GraphOf(ExtremeCase(kI8, {weight}, 0));
    return MakeBackend()
        ->Prepare({*graph, graph->UseCounts(), graph->nodes()[0]})
        .value()
        .value();
  };
  if (!simd::LevelProductsInUse().saturates())
    GTEST_SKIP() << "no weights saturate here";
  EXPECT_STREQ(kernel_for(32).method, "chained");
  EXPECT_STREQ(kernel_for(64).method, "packed");
  EXPECT_EQ(kernel_for(64).weight_bytes, kernel_for(32).weight_bytes);
  EXPECT_GT(kernel_for(65).weight_bytes, kernel_for(64).weight_bytes);
}

TEST(Levels, QuantizeAndDequantize) {
  OnEachTarget(60, [](Random& random) {
    const DType dtype = random.Pick(
        {kU8, kU8, kU8, kI8, DType::kI16, DType::kU16, DType::kI32});
    const Shape shape = random.AnyShape(random.Int(1, 3));
    const Shape each =
        random.Coin() ? Shape(shape.size(), 1) : random.Narrowed(shape);
    const Tensor scales =
        Filled(kF32, each, [&] { return random.Pick({0.5, 0.013}); });
    const Tensor zeros = Between(random, dtype, each, 0, 101);
    const Tensor x = random.Coin()
                         ? random.Awkward(shape)
                         : Between(random, kF32, shape, -600, 600, 0.25);
    ExpectAgrees({op::Quantize{AnyTies(random)}, {x, scales, zeros}});
    ExpectAgrees({op::Dequantize{},
                  {Between(random, dtype, shape, -128, 300), scales, zeros}});
  });
}

TEST(Levels, TiesGoWhereTheFormatsSendThem) {
  const auto levels = [](Ties ties) {
    const std::vector<Tensor> inputs = {
        MakeTensor<float>(kF32, {6}, {-2.5, -0.5, 0.49999997F, 0.5, 1.5, 2.5})
            .value(),
        MakeTensor<float>(kF32, {1}, {1}).value(),
        MakeTensor<int64_t>(kI8, {1}, {1}).value()};
    return ToVector<int64_t>(
        reference::Evaluate(op::Quantize{ties}, inputs).value()[0]);
  };
  EXPECT_EQ(levels(Ties::kToEven), (std::vector<int64_t>{-1, 1, 1, 1, 3, 3}));
  EXPECT_EQ(levels(Ties::kAway), (std::vector<int64_t>{-2, 0, 1, 2, 3, 4}));
}

TEST(Levels, Lookup) {
  OnEachTarget(12, [](Random& random) {
    int level = 0;
    const Tensor table =
        random.Coin() ? AnyLevels(random, {256})
                      : Filled(kI8, {256}, [&] { return level++ - 128; });
    ExpectAgrees(
        {op::Lookup{},
         {AnyLevels(random, random.AnyShape(2), random.Pick({kU8, kI8})),
          table},
         {1}});
  });
}

TEST(Levels, Arithmetic) {
  OnEachTarget(60, [](Random& random) {
    using enum BinaryKind;
    const Shape shape = random.AnyShape(random.Int(1, 3));
    op::OnLevels op = {.inner = op::Binary{random.Pick({kAdd, kSub, kMul})},
                       .activation = AnyClamp(random),
                       .output = AnyQuantization(random, AnyTies(random))};
    Case test;
    for (int i = 0; i < 2; ++i) {
      const Shape own = random.Coin() ? shape : random.Narrowed(shape);
      const bool is_f32 = random.Int(0, 3) == 0;
      op.inputs.push_back(is_f32 ? Quantization{kF32}
                                 : AnyQuantization(random));
      test.inputs.push_back(is_f32 ? Between(random, kF32, own, -9, 9, 0.25)
                                   : AnyLevels(random, own));
    }
    test.op = op;
    ExpectAgrees(test);
  });
}

// Its scales are such that hardly any result is near a tie.
Case OnLevelsCase(Random& random, const decltype(op::OnLevels::inner)& inner,
                  const Shape& shape) {
  return {
      .op = op::OnLevels{inner, {{kU8, 0.0213F, 31}}, {}, {kU8, 0.01771F, 9}},
      .inputs = {AnyLevels(random, shape)},
      .near_ties = 0.002};
}

TEST(Levels, Pools) {
  OnEachTarget(30, [](Random& random) {
    Sliding sliding = AnySliding(random, random.Int(1, 3), false);
    sliding.input.push_back(random.Pick({1, 3, 16, 70}));
    op::Pool pool = {op::Pool::kMax, sliding.window, random.Coin()};
    ExpectAgrees({pool, {AnyLevels(random, sliding.input)}});
    pool.kind =
        random.Pick({op::Pool::kAverage, op::Pool::kAverageWithPadding});
    ExpectAgrees(OnLevelsCase(random, pool, sliding.input));
  });
}

TEST(Levels, APoolOfALongRowUnderAWideWindow) {
  Random random;
  const op::Pool pool = {op::Pool::kMax, {{40}, {2}, {1}, {9}, {30}}};
  ExpectAgrees({pool, {AnyLevels(random, {1, 20'000, 3})}});
}

TEST(Levels, MeansRoundTheirTiesAwayFromZero) {
  OnEachTarget(10, [](Random& random) {
    const Quantization levels = AnyQuantization(random, Ties::kAway);
    ExpectAgrees(
        {op::OnLevels{op::Reduce{ReduceKind::kMean, {1, 2}},
                      {levels},
                      AnyClamp(random),
                      levels},
         {AnyLevels(random, {2, 2, random.Int(1, 7), random.Pick({5, 300})})}});
  });
}

TEST(Levels, Resize) {
  OnEachTarget(8, [](Random& random) {
    const op::Resize resize = {
        {2, random.Pick({5, 11}), random.Pick({3, 6, 13}), 19},
        random.Pick({Interpolation::kLinear, Interpolation::kCubic}),
        op::Resize::kHalfPixel};
    ExpectAgrees(OnLevelsCase(random, resize, {2, 5, 6, 19}));
  });
}

}  // namespace
}  // namespace inferry::cpu
