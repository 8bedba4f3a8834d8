// Elementwise operations, and those along lines.

#include <gmock/gmock.h>

#include <cmath>

#include "engine/tensor/convert.h"
#include "tests/engine/gpu/harness.h"

namespace inferry::test {
namespace {

TEST(Elementwise, EveryUnaryKind) {
  ExpectAgrees({AwkwardTensor({3, 67})}, [](Builder& b, const Values& x) {
    Values results;
    for (int kind = 0; kind <= static_cast<int>(UnaryKind::kGeluTanh); ++kind) {
      results.push_back(b.Apply(static_cast<UnaryKind>(kind), x[0], 0.25, 0.5));
    }
    return results;
  });
}

TEST(Elementwise, EveryBinaryKindOnFloats) {
  const Tensors inputs = {AwkwardTensor({5, 1, 7}), AwkwardTensor({1, 3, 7})};
  ExpectAgrees(inputs, [](Builder& b, const Values& x) {
    Values results;
    for (int i = 0; i <= static_cast<int>(BinaryKind::kLessOrEqual); ++i) {
      const auto kind = static_cast<BinaryKind>(i);
      if (kind != BinaryKind::kBitAnd)
        results.push_back(b.Apply(kind, x[0], x[1]));
    }
    return results;
  });
}

TEST(Elementwise, AZeroModulusHasTheSignOfTheDivisor) {
  const Tensors inputs = {Floats({2}, {4, -4}), Floats({2}, {-2, 2})};
  ExpectAgrees(inputs, [](Builder& b, const Values& x) {
    const Value zeros = b.Apply(BinaryKind::kMod, x[0], x[1]);
    return Values{b.Div(b.ScalarLike(zeros, 1), zeros)};
  });
}

TEST(Elementwise, IntegersWrapAndDivideAsOnTheCpu) {
  for (const DType dtype : {DType::kI64, DType::kU8}) {
    const Tensors inputs = {RandomIntegers(dtype, {9, 5}, -200, 200),
                            RandomIntegers(dtype, {9, 5}, -200, 200)};
    ExpectAgrees(inputs, [&](Builder& b, const Values& x) {
      const Value by =
          b.Constant(MakeTensor<int64_t>(dtype, {5}, {3, -7, 1, 9, -2}));
      const Value mixed = b.Apply(BinaryKind::kBitAnd, b.Mul(x[0], x[1]),
                                  b.Apply(UnaryKind::kNeg, x[1]));
      const Value bounded = b.Apply(
          BinaryKind::kMax, b.Apply(UnaryKind::kClamp, x[0], -50, 1e30),
          b.Apply(BinaryKind::kMin, b.Apply(UnaryKind::kAbs, x[1]), x[0]));
      return Values{b.Sub(b.Div(mixed, by), b.Apply(UnaryKind::kSign, x[0])),
                    b.Add(b.Apply(BinaryKind::kMod, x[0], by),
                          b.Apply(BinaryKind::kRemainder, bounded, by))};
    });
  }
}

TEST(Elementwise, AnIntegerDivisorFromARequestIsCheckedOnTheCpu) {
  const Tensors inputs = {Integers({2}, {4, 5}), Integers({2}, {2, 0})};
  const auto network = Load(GraphFor(inputs, [](Builder& b, const Values& x) {
    return Values{b.Div(x[0], x[1])};
  }));
  EXPECT_THAT(std::string(network->Run(inputs).status().message()),
              testing::HasSubstr("divided by zero"));
  EXPECT_TRUE(network->WarnIfIdleDevice().has_value());
}

TEST(Elementwise, CastsRoundAndSaturate) {
  const Tensor x =
      Floats({12}, {NAN, INFINITY, -INFINITY, 0, 0.7F, -0.7F, 300.5F, -300.5F,
                    1.00048828125F, 65519, 3e9, -1e19});
  ExpectAgrees({x}, [](Builder& b, const Values& in) {
    Values results;
    for (const DType to :
         {DType::kF16, DType::kBF16, DType::kI8, DType::kU8, DType::kI16,
          DType::kU16, DType::kI32, DType::kU32, DType::kI64, DType::kBool}) {
      results.push_back(b.Cast(in[0], to));
    }
    results.push_back(b.Cast(b.Cast(results[6], DType::kI8), DType::kF32));
    return results;
  });
}

TEST(Elementwise, AChainOverViewsIsOneStep) {
  for (const int64_t width : {8, 7}) {
    const Tensors inputs = {RandomTensor({2, width, 6}),
                            RandomTensor({2, 12, width}),
                            RandomIntegers(DType::kU8, {width}, 0, 255)};
    const Body body = [](Builder& b, const Values& x) {
      const Value turned = b.Transpose(x[0], {0, 2, 1});
      const Value sum = b.Add(turned, SliceAxis(b, x[1], 1, 11, 6, -2));
      const Value square = b.Apply(BinaryKind::kPow, sum, b.ScalarLike(sum, 2));
      const Value levels = b.Cast(Expand(b, x[2], b.dims(sum)), DType::kF32);
      return Values{
          b.Select(b.Apply(BinaryKind::kLess, sum, square), levels, sum)};
    };
    ExpectAgrees(inputs, body);
    EXPECT_LE(BackEndsOf(*Load(GraphFor(inputs, body))).size(), 2);
  }
}

TEST(Reduce, EveryKindAlongAnyAxes) {
  for (const Shape& axes : std::vector<Shape>{{2}, {1}, {0, 2}}) {
    ExpectAgrees({AwkwardTensor({9, 21, 37})},
                 [&](Builder& b, const Values& x) {
                   return Values{Reduce(b, ReduceKind::kMean, x[0], axes),
                                 Reduce(b, ReduceKind::kMax, x[0], axes)};
                 });
  }
  ExpectAgrees({AwkwardTensor({40, 5})}, [](Builder& b, const Values& x) {
    return Values{Reduce(b, ReduceKind::kProduct, x[0], {1}),
                  Reduce(b, ReduceKind::kMin, x[0], {1})};
  });
}

TEST(Reduce, ALongDistanceInParts) {
  const Tensors inputs = {RandomTensor({3, 100001}), RandomTensor({1, 100001})};
  ExpectAgrees(inputs, [](Builder& b, const Values& x) {
    const Value gap = b.Sub(x[0], x[1]);
    return Values{Reduce(b, ReduceKind::kMean, b.Mul(gap, gap), {1})};
  });
}

TEST(Reduce, NothingGivesTheIdentity) {
  ExpectAgrees({RandomTensor({3, 0})}, [](Builder& b, const Values& x) {
    return Values{Reduce(b, ReduceKind::kSum, x[0], {1}),
                  Reduce(b, ReduceKind::kMax, x[0], {1})};
  });
}

TEST(Lines, SoftmaxAlongAnyAxis) {
  for (const Shape& shape : std::vector<Shape>{{20, 3, 70}, {2, 2, 2500}}) {
    ExpectAgrees({AwkwardTensor(shape)}, [](Builder& b, const Values& x) {
      return Values{Softmax(b, x[0], 0), Softmax(b, x[0], 2),
                    b.Emit(op::Softmax{1, true}, {x[0]})};
    });
  }
}

TEST(Lines, ALogProbabilityNearZeroKeepsItsDigits) {
  const Tensor x = Floats({2, 3}, {-25, 0, -25, 0, 0, -25});
  ExpectAgrees({x}, [](Builder& b, const Values& in) {
    // Another logarithm makes the digits of a tiny number count.
    const Value y = b.Emit(op::Softmax{1, true}, {in[0]});
    return Values{b.Apply(UnaryKind::kLog, b.Apply(UnaryKind::kNeg, y))};
  });
}

TEST(Lines, LayerNorm) {
  for (const int64_t width : {4, 5, 36, 37, 384, 2052}) {
    ExpectAgrees({RandomTensor({3, 11, width})},
                 [&](Builder& b, const Values& x) {
                   return Values{LayerNorm(b, x[0], Weights(b, {width}),
                                           Weights(b, {width}), 1e-5)};
                 });
  }
}

TEST(Lines, CumulativeSums) {
  const Tensors inputs = {AwkwardTensor({3, 50, 4}), RandomTensor({200000}),
                          RandomIntegers(DType::kI64, {2, 9})};
  ExpectAgrees(inputs, [](Builder& b, const Values& x) {
    return Values{
        b.Emit(op::CumulativeSum{1}, {x[0]}),
        b.Emit(op::CumulativeSum{0}, {b.Apply(UnaryKind::kAbs, x[1])}),
        b.Emit(op::CumulativeSum{1}, {x[2]})};
  });
}

}  // namespace
}  // namespace inferry::test
