#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

TEST(TopK, OrdersTiesZerosAndNaNAsTheReferenceDoes) {
  Repeat(80, [](Random& random) {
    const bool takes_one = random.Coin();
    const Shape shape =
        takes_one ? Shape{random.Int(1, 3), random.Pick({1, 2, 21}),
                          random.Pick({1, 5, 700})}
                  : Shape{random.Int(1, 3), random.Pick({1, 9, 700, 5000})};
    Tensor x = random.Awkward(shape);
    for (float& value : x.mutable_values<float>()) {
      if (random.Coin()) value = random.Pick({0.0F, -0.0F, 1.5F, -1.5F, -NAN});
    }
    if (random.Int(0, 3) == 0)
      x = random.Values(shape, random.Pick({DType::kU8, DType::kBool}));
    op::TopK op = {
        1, random.Int(1, random.Coin() ? shape[1] : CeilDiv(shape[1], 40)),
        random.Coin()};
    if (takes_one) op = {static_cast<int>(random.Int(0, 2)), 1, op.largest};
    const test::GraphPtr graph = test::MakeGraph(
        {{x.dtype(), ToDims(shape)}},
        [&](Builder& b, const Values& in) { return b.EmitAll(op, in); });
    const auto network = test::Must(
        Network::Create(graph, test::CpuContext(), {.warm_up = false}));
    ASSERT_EQ(network->steps()[0].backend, "cpu");
    const test::Tensors actual = test::Must(network->Run({&x, 1}));
    const test::Tensors expected = test::Interpret(*graph, {x});
    for (const int i : {0, 1}) {
      EXPECT_TRUE(std::equal(actual[i].bytes(),
                             actual[i].bytes() + actual[i].byte_size(),
                             expected[i].bytes()));
    }
  });
}

}  // namespace
}  // namespace inferry::cpu
