#include <gmock/gmock.h>

#include "engine/passes/passes.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

using ::testing::ElementsAre;

// The element type that each node makes, casts aside, around `middle`.
Names TypesAround(const std::function<Value(Builder&, Value)>& middle) {
  const GraphPtr graph = MakeGraph({2, 4}, [&](Builder& b, Value x) {
    x = middle(b, Dense(b, x, Weights(b, {4, 4})));
    return b.Apply(UnaryKind::kSigmoid, Dense(b, x, Weights(b, {4, 4})));
  });
  const GraphPtr narrow = Must(NarrowProducts(*graph, DType::kF16));
  const Tensors inputs = {RandomTensor({2, 4})};
  EXPECT_LT(RelativeError(Interpret(*narrow, inputs)[0],
                          Interpret(*graph, inputs)[0]),
            5e-3);
  Names types;
  for (const Node& node : narrow->nodes()) {
    if (!IsAnyOf<op::Cast>(node.op))
      types.emplace_back(NameOf(narrow->type(node.outputs[0]).dtype));
  }
  return types;
}

TEST(NarrowProducts, CoversWhatLiesBetweenThemButNotTheHead) {
  EXPECT_THAT(TypesAround([](Builder& b, Value x) { return Softmax(b, x, 1); }),
              ElementsAre("f16", "f16", "f16", "f32"));
}

TEST(NarrowProducts, LeavesWhatCouldOverflowOrVanish) {
  const auto wide = ElementsAre("f16", "f32", "f16", "f32");
  EXPECT_THAT(TypesAround([](Builder& b, Value x) { return b.Mul(x, x); }),
              wide);
  EXPECT_THAT(TypesAround([](Builder& b, Value x) {
                return b.Apply(UnaryKind::kExp, x);
              }),
              wide);
  for (const double constant : {1e-12, 1e6}) {
    EXPECT_THAT(TypesAround([&](Builder& b, Value x) {
                  return b.Apply(BinaryKind::kMin, x,
                                 b.ScalarLike(x, constant));
                }),
                wide);
  }
}

}  // namespace
}  // namespace inferry::test
