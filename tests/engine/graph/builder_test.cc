#include "engine/backends/reference/evaluate.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

TEST(Builder, FoldsConstantsMergesEqualNodesAndDropsDeadOnes) {
  const GraphPtr graph = MakeGraph({2}, [](Builder& b, Value x) {
    b.Apply(UnaryKind::kExp, x);
    const Value constant = b.Add(Weights(b, {2}), Weights(b, {2}));
    return b.Sub(b.Mul(x, constant), b.Mul(x, constant));
  });
  EXPECT_EQ(OperationsOf(*graph), (Names{"Mul", "Sub"}));
}

TEST(Builder, DissolvesShapeArithmetic) {
  const Dim n = Dim::Symbol("n");
  const GraphPtr graph = MakeGraph({n, 6}, [](Builder& b, Value x) {
    const Value rows = SliceAxis(b, b.FromSizes(b.dims(x)), 0, 0, 1);
    const Value doubled = b.Mul(rows, b.Scalar(DType::kI64, 2));
    return b.Reshape(x, b.ToSizes(Concat(b, {doubled, b.FromSizes({3})}, 0)));
  });
  EXPECT_EQ(OperationsOf(*graph), Names{});
  EXPECT_EQ(graph->type(graph->outputs()[0].value).dims, (Dims{n * 2, 3}));
}

TEST(Builder, KeepsItsFirstError) {
  Builder b(reference::Evaluate);
  const Value x = b.Input("x", {DType::kF32, {2, 3}});
  b.Output("y", Softmax(b, b.Add(x, Weights(b, {4})), 7));
  EXPECT_THAT(std::move(b).Finish().status().ToString(),
              testing::HasSubstr("Add: sizes 3 and 4 do not broadcast"));
}

}  // namespace
}  // namespace inferry::test
