#include <gtest/gtest.h>

#include <cmath>

#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

TEST(Fourier, LengthsOfSmallFactors) {
  OnEachTarget(40, [](Random& random) {
    const DType dtype = random.Pick({DType::kF32, DType::kF64});
    const Shape shape = {random.Int(1, 3), random.Int(1, 11),
                         random.Pick({2, 3, 7, 32, 49, 210, 400, 512}), 2};
    ExpectAgrees({.op = op::Fourier{},
                  .inputs = {ConvertTo(dtype, random.Values(shape)).value()},
                  .tolerance = dtype == DType::kF32 ? 2e-7 : 1e-12});
  });
}

TEST(Fourier, RealBinsLieOnTheReferencesSideOfTheAxis) {
  for (const int64_t length : {16, 400, 35}) {
    Tensor x = Random().Values({20, length, 2});
    for (int64_t i = 1; i < x.size(); i += 2) x.mutable_values<float>()[i] = 0;
    const test::GraphPtr graph = test::MakeGraph(
        ToDims(x.shape()),
        [](Builder& b, Value in) { return b.Emit(op::Fourier{}, {in}); });
    const Tensor actual =
        test::Must(test::Must(Network::Create(graph, test::CpuContext()))
                       ->Run({&x, 1}))[0];
    const Tensor expected = test::Interpret(*graph, {x})[0];
    const int64_t step = length % 2 == 0 ? length : 2 * length;
    for (int64_t i = 1; i < x.size(); i += step) {
      EXPECT_EQ(actual.values<float>()[i] > 0, expected.values<float>()[i] > 0);
      EXPECT_FALSE(std::signbit(actual.values<float>()[i]));
    }
  }
}

}  // namespace
}  // namespace inferry::cpu
