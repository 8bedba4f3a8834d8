#include <gtest/gtest.h>

#include "engine/tensor/convert.h"
#include "tests/engine/cpu/conv_cases.h"

namespace inferry::cpu {
namespace {

TEST(MatMul, BroadcastsBatches) {
  OnEachTarget(60, [](Random& random) {
    const Shape batch(random.Int(0, 2), random.Int(1, 3));
    const int64_t most = batch.empty() ? 300 : 40;
    const int64_t depth = random.Pick({0, 1, 7, 64});
    Shape a = random.Narrowed(batch);
    Shape b = random.Narrowed(batch);
    a.insert(a.end(), {random.Int(1, most), depth});
    b.insert(b.end(), {depth, random.Int(1, most)});
    ExpectAgrees(
        {.op = op::MatMul{},
         .inputs = {random.Values(a), random.Values(b, DType::kF32, 0.2F)},
         .tolerance = kSumTolerance});
  });
}

TEST(MatMul, OverSeveralPiecesOfDepthAndColumns) {
  Repeat(2, [](Random& random) {
    const int64_t depth = random.Int(257, 530);
    ExpectAgrees(
        {.op = op::MatMul{},
         .inputs = {random.Values({16, 13, depth}),
                    random.Values({16, depth, 261}, DType::kF32, 0.05F)},
         .tolerance = kSumTolerance});
  });
}

Tensor AnyDoubles(Random& random, const Shape& shape) {
  Tensor tensor = ConvertTo(DType::kF64, random.Values(shape)).value();
  // So that f32 could not hold them.
  for (double& value : tensor.mutable_values<double>()) value /= 3;
  return tensor;
}

TEST(MatMul, InF64) {
  OnEachTarget(40, [](Random& random) {
    const int64_t depth = random.Pick({0, 1, 7, 64, 1030});
    const int64_t batch = random.Int(1, 3);
    ExpectAgrees(
        {.op = op::MatMul{},
         .inputs = {AnyDoubles(random, {batch, random.Int(1, 40), depth}),
                    AnyDoubles(random, {random.Pick<int64_t>({1, batch}), depth,
                                        random.Pick({1, 2, 9, 70})})},
         .tolerance = 1e-13});
  });
}

TEST(Conv, DenseLayersInF64) {
  OnEachTarget(30, [](Random& random) {
    const int64_t rows = random.Pick({1, 5, 101});
    const int64_t depth = random.Pick({1, 7, 64, 1030});
    const int64_t outputs = random.Pick({1, 6, 37});
    const op::Conv conv = {.activation = AnyActivation(random),
                           .residual = random.Coin(),
                           .final_activation = AnyActivation(random)};
    Case test = {.op = conv,
                 .inputs = {AnyDoubles(random, {rows, depth}),
                            AnyDoubles(random, {outputs, depth}),
                            AnyDoubles(random, {outputs})},
                 .constants = {1},
                 .tolerance = 1e-13};
    if (conv.residual)
      test.inputs.push_back(AnyDoubles(random, {rows, outputs}));
    ExpectAgrees(test);
  });
}

}  // namespace
}  // namespace inferry::cpu
