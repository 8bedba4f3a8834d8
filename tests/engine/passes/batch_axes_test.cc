#include "engine/tensor/batch_axes.h"

#include "engine/passes/passes.h"
#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

using ::testing::ElementsAre;

constexpr int kShared = BatchAxes::kShared;

// Its axes, after checking three rows together against the graph on each alone.
BatchAxes ProvenAxes(const GraphPtr& graph, const Tensors& inputs) {
  const OpenedBatch opened = Must(OpenBatchOnAnyAxis(graph));
  const BatchAxes& axes = opened.axes;
  EXPECT_EQ(axes.CountRows(inputs), 3);
  const Tensors together = Interpret(*opened.graph, inputs);
  for (int row = 0; row < 3; ++row) {
    Tensors one = inputs;
    for (size_t i = 0; i < one.size(); ++i) {
      if (axes.inputs[i] != kShared)
        one[i] = Must(RowsAlong(axes.inputs[i], one[i], row, 1));
    }
    const Tensors alone = Interpret(*graph, one);
    for (size_t i = 0; i < alone.size(); ++i) {
      EXPECT_EQ(
          RelativeError(Must(RowsAlong(axes.outputs[i], together[i], row, 1)),
                        alone[i]),
          0);
    }
  }
  return axes;
}

TEST(BatchAxes, CutsAndJoinsRowsOnAnInnerAxis) {
  const Tensor whole = Floats({2, 3, 1}, {0, 1, 2, 3, 4, 5});
  const Tensors parts = {Must(RowsAlong(1, whole, 2, 1)),
                         Must(RowsAlong(1, whole, 0, 2))};
  EXPECT_THAT(ToVector<float>(parts[0]), ElementsAre(2, 5));
  EXPECT_THAT(ToVector<float>(Must(JoinAlong(1, parts))),
              ElementsAre(2, 0, 1, 5, 3, 4));
  EXPECT_FALSE(JoinAlong(0, parts).ok());
  EXPECT_EQ((BatchAxes{.inputs = {1, 1}}.CountRows(parts)), 0);
}

TEST(BatchAxes, AreFoundBehindTimeAndLayers) {
  const auto cell = [](Builder& b, const Values& x) {
    const Value mean = Reduce(b, ReduceKind::kMean, x[0], {0});
    const Value state = b.Add(x[1], b.Mul(mean, x[2]));
    return Values{state, b.Transpose(state, {1, 0, 2})};
  };
  const Dim time = Dim::Symbol("time");
  for (const Dim& rows : {Dim(1), Dim::Symbol("n")}) {
    const BatchAxes axes = ProvenAxes(
        MakeGraph({{DType::kF32, {time, rows, 4}},
                   {DType::kF32, {2, rows, 4}},
                   {DType::kF32, {}}},
                  cell),
        {RandomTensor({5, 3, 4}), RandomTensor({2, 3, 4}), Floats({}, {0.5})});
    EXPECT_THAT(axes.inputs, ElementsAre(1, 1, kShared));
    EXPECT_THAT(axes.outputs, ElementsAre(1, 0));
  }
}

// Softmax on `axis` if the second input is true, and otherwise ReLU.
GraphPtr Branching(const Dim& rows, int axis, const Dims& flag) {
  const Type type = {DType::kF32, {rows, 4}};
  const op::If choice = {
      MakeGraph(type.dims,
                [&](Builder& b, Value x) { return Softmax(b, x, axis); }),
      MakeGraph(type.dims, Relu),
      {type}};
  return MakeGraph(
      {type, {DType::kBool, flag}}, [&](Builder& b, const Values& x) {
        return b.EmitAll(choice, {b.Reshape(x[1], {}), x[0], x[0]});
      });
}

TEST(BatchAxes, GoThroughABranchThatAllRowsTake) {
  for (const Dim& rows : {Dim(1), Dim::Symbol("n")}) {
    for (const float flag : {0.0F, 1.0F}) {
      const Tensor given = Must(ConvertTo(DType::kBool, Floats({}, {flag})));
      EXPECT_THAT(
          ProvenAxes(Branching(rows, 1, {}), {RandomTensor({3, 4}), given})
              .inputs,
          ElementsAre(0, kShared));
    }
  }
}

TEST(BatchAxes, AreRefusedWhereRowsMixOrPartWays) {
  EXPECT_FALSE(OpenBatchOnAnyAxis(Branching(Dim::Symbol("n"), 0, {})).ok());
  EXPECT_FALSE(OpenBatchOnAnyAxis(Branching(1, 1, {1})).ok());
  const auto across = [](Builder& b, Value x) { return Softmax(b, x, 1); };
  EXPECT_FALSE(
      OpenBatchOnAnyAxis(MakeGraph({2, Dim::Symbol("n")}, across)).ok());
}

TEST(BatchAxes, PreferASizeOfOneToAnOpenLength) {
  const auto scale = [](Builder& b, const Values& x) {
    return Values{b.Mul(x[0], x[1])};
  };
  const GraphPtr graph = MakeGraph(
      {{DType::kF32, {1, Dim::Symbol("time")}}, {DType::kF32, {}}}, scale);
  EXPECT_THAT(ProvenAxes(graph, {RandomTensor({3, 5}), Floats({}, {2})}).inputs,
              ElementsAre(0, kShared));
}

TEST(BatchAxes, PassBesideAFourierTransformButNotThroughIt) {
  const auto transform = [](Builder& b, Value x) {
    return b.Emit(op::Fourier{}, {x});
  };
  const Dim rows = Dim::Symbol("n");
  EXPECT_THAT(
      ProvenAxes(MakeGraph({rows, 8, 2}, transform), {RandomTensor({3, 8, 2})})
          .inputs,
      ElementsAre(0));
  EXPECT_FALSE(OpenBatchOnAnyAxis(MakeGraph({3, rows, 2}, transform)).ok());
}

TEST(BatchAxes, ShareNoLargeInput) {
  const auto add = [](Builder& b, const Values& x) {
    return Values{b.Add(x[0], x[1])};
  };
  for (const int size : {16, 17}) {
    const GraphPtr graph = MakeGraph(
        {{DType::kF32, {Dim::Symbol("n"), size}}, {DType::kF32, {size}}}, add);
    EXPECT_EQ(OpenBatchOnAnyAxis(graph).ok(), size == 16);
  }
}

}  // namespace
}  // namespace inferry::test
