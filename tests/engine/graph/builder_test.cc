#include "engine/backends/reference/evaluate.h"
#include "engine/graph/describe.h"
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

TEST(Builder, CopiesAConstantOnlyForATranspositionThatMovesData) {
  MakeGraph({2}, [](Builder& b, Value x) {
    const Value filters = Weights(b, {2, 3, 1, 1});
    const Tensor stored = *b.constant(filters);
    const Tensor viewed = *b.constant(b.Transpose(filters, {0, 2, 3, 1}));
    EXPECT_EQ(viewed.shape(), (Shape{2, 1, 1, 3}));
    EXPECT_EQ(viewed.bytes(), stored.bytes());
    const Tensor moved = *b.constant(b.Transpose(filters, {1, 2, 3, 0}));
    EXPECT_EQ(moved.values<float>()[1], stored.values<float>()[3]);
    return x;
  });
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

TEST(FinalActivationOf, SeesASoftmaxHoweverItIsWritten) {
  const GraphPtr graph =
      MakeGraph({{DType::kF32, {1, 4}}}, [](Builder& b, const Values& x) {
        const Value e = b.Apply(UnaryKind::kExp, x[0]);
        const Value sum = Reduce(b, ReduceKind::kSum, e, {1});
        return Values{b.Div(e, sum), b.Mul(b.Div(b.ScalarLike(e, 1), sum), e),
                      b.Apply(UnaryKind::kExp, b.Emit(op::Softmax{1, true}, x)),
                      SliceAxis(b, Softmax(b, x[0], 1), 1, 1, 3),
                      b.Div(x[0], sum)};
      });
  for (const int output : {0, 1, 2, 3}) {
    EXPECT_EQ(FinalActivationOf(*graph, output), FinalActivation::kSoftmax);
  }
  EXPECT_EQ(FinalActivationOf(*graph, 4), FinalActivation::kNone);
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
