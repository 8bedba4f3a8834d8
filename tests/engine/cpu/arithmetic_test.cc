#include <gtest/gtest.h>

#include <cmath>

#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"

namespace inferry::cpu {
namespace {

Tensor Floats(const std::vector<float>& values) {
  return MakeTensor(DType::kF32, {std::ssize(values)}, values).value();
}

// Both signs of every magnitude from 1e-12 to 1e12, and what is no number.
Tensor EveryMagnitude() {
  std::vector<float> values = {0,    NAN, INFINITY, -INFINITY, 0.5F,
                               1.5F, 2.5, 88.7F,    88.8F};
  for (int i = -1200; i <= 1200; ++i) {
    values.push_back(std::pow(10.0F, i / 100.0F));
    values.push_back(-values.back());
  }
  return Floats(values);
}

TEST(Unary, EveryKindAtEveryMagnitude) {
  const Tensor x = EveryMagnitude();
  OnEachTarget(1, [&](Random& random) {
    for (int i = 0; i <= static_cast<int>(UnaryKind::kGeluTanh); ++i) {
      const op::Unary op{static_cast<UnaryKind>(i), 0.25, 0.5};
      // These are small differences of larger terms for some x.
      const bool cancels = op.kind == UnaryKind::kGelu ||
                           op.kind == UnaryKind::kGeluTanh ||
                           op.kind == UnaryKind::kHardSigmoid ||
                           op.kind == UnaryKind::kHardSwish;
      for (const Tensor& input : {x, random.Values(random.AnyShape(i % 4))}) {
        ExpectAgrees({.op = op,
                      .inputs = {input},
                      .tolerance = 1e-6,
                      .floor = cancels ? 1 : 1e-29});
      }
    }
  });
}

TEST(Binary, FloatsWithBroadcasting) {
  OnEachTarget(120, [](Random& random) {
    using enum BinaryKind;
    const Shape shape = random.AnyShape(random.Int(0, 4));
    ExpectAgrees(
        {.op = op::Binary{random.Pick({kAdd, kSub, kMul, kDiv, kPow, kMin, kMax,
                                       kEqual, kLess, kLessOrEqual})},
         .inputs = {random.Awkward(random.Narrowed(shape)),
                    random.Awkward(random.Narrowed(shape))},
         .tolerance = 2e-7});
  });
}

TEST(Binary, DividesByZero) {
  OnEachTarget(4, [](Random& random) {
    const Shape shape = {random.Int(1, 40)};
    ExpectAgrees(
        {op::Binary{BinaryKind::kDiv},
         {random.Awkward(shape), Tensor::Zeros(DType::kF32, shape).value()}});
  });
}

TEST(Binary, IntegersAndBooleans) {
  Repeat(80, [](Random& random) {
    using enum BinaryKind;
    const Shape shape = random.AnyShape(random.Int(0, 4));
    const DType dtype = random.Pick({DType::kI32, DType::kI64, DType::kBool});
    const BinaryKind kind =
        dtype == DType::kBool
            ? random.Pick({kAdd, kMul, kEqual})
            : random.Pick({kAdd, kSub, kMul, kEqual, kLess, kLessOrEqual});
    ExpectAgrees({op::Binary{kind},
                  {random.Values(random.Narrowed(shape), dtype),
                   random.Values(random.Narrowed(shape), dtype)}});
  });
}

TEST(Select, AnyTypeWithBroadcasting) {
  Repeat(60, [](Random& random) {
    const Shape shape = random.AnyShape(random.Int(0, 4));
    const DType dtype = random.AnyType();
    ExpectAgrees({op::Select{},
                  {random.Values(random.Narrowed(shape), DType::kBool),
                   random.Values(random.Narrowed(shape), dtype),
                   random.Values(random.Narrowed(shape), dtype)}});
  });
}

TEST(Cast, SaturatesAndWraps) {
  using enum DType;
  for (const DType from : {kF32, kF64, kI32, kI64, kU8, kBool}) {
    const Tensor x = ConvertTo(from, EveryMagnitude()).value();
    for (const DType to : {kF32, kF64, kI32, kI64, kU8, kBool}) {
      if (to != from) ExpectAgrees({op::Cast{to}, {x}});
    }
  }
}

TEST(Reduce, AnyAxes) {
  OnEachTarget(100, [](Random& random) {
    using enum ReduceKind;
    const int rank = random.Int(1, 5);
    Shape shape = random.AnyShape(rank);
    Axes axes;
    for (int axis = 0; axis < rank; ++axis) {
      if (random.Coin() || (axis == rank - 1 && axes.empty()))
        axes.push_back(axis);
    }
    const ReduceKind kind = random.Pick({kSum, kMean, kProduct, kMin, kMax});
    if (kind == kProduct) {
      for (const int axis : axes) shape[axis] = random.Int(1, 2);
    }
    if (random.Int(0, 9) == 0) shape[axes[0]] = 0;
    int64_t terms = 1;
    for (const int axis : axes) terms *= shape[axis];
    ExpectAgrees({.op = op::Reduce{kind, axes},
                  .inputs = {random.Awkward(shape)},
                  .tolerance = 2e-6,
                  .floor = kind == kSum ? std::sqrt(terms) : 1});
  });
}

TEST(Softmax, AnyAxis) {
  OnEachTarget(80, [](Random& random) {
    const int rank = random.Int(1, 4);
    const Shape shape = random.AnyShape(rank);
    const bool log = random.Coin();
    ExpectAgrees(
        {.op = op::Softmax{static_cast<int>(random.Int(0, rank - 1)), log},
         .inputs = {random.Coin() ? random.Awkward(shape)
                                  : random.Values(shape, DType::kF32, 200)},
         .tolerance = 5e-6,
         .floor = log ? 1 : 1e-9});
  });
}

TEST(LayerNorm, KeepsItsPrecisionFarFromZero) {
  OnEachTarget(40, [](Random& random) {
    Shape shape = random.AnyShape(random.Int(1, 3));
    shape.back() += 7;
    Tensor x = random.Awkward(shape);
    for (float& value : x.mutable_values<float>()) value += 30;
    ExpectAgrees({.op = op::LayerNorm{1e-5},
                  .inputs = {x, random.Values({shape.back()}),
                             random.Values({shape.back()})},
                  .tolerance = 3e-5});
  });
}

}  // namespace
}  // namespace inferry::cpu
