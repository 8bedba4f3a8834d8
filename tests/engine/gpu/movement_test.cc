// Copies, padding, indexing, resizing and pooling.

#include <gmock/gmock.h>

#include "tests/engine/gpu/harness.h"

namespace inferry::test {
namespace {

TEST(Movement, TransposesSlicesAndJoins) {
  for (const DType dtype : {DType::kF32, DType::kI64, DType::kU8}) {
    const Tensors inputs = {RandomIntegers(dtype, {2, 5, 8}),
                            RandomIntegers(dtype, {2, 8, 3}),
                            RandomIntegers(dtype, {2, 0, 8})};
    ExpectAgrees(inputs, [](Builder& b, const Values& x) {
      const Value turned = b.Transpose(x[1], {0, 2, 1});
      return Values{Concat(b, {x[0], x[2], turned}, 1),
                    SliceAxis(b, x[0], 2, 1, 4),
                    SliceAxis(b, x[0], 2, 7, 4, -2),
                    Expand(b, SliceAxis(b, x[0], 1, 3, 1), {2, 6, 8})};
    });
  }
}

TEST(Movement, PadsInEveryMode) {
  ExpectAgrees({RandomTensor({2, 4, 6})}, [](Builder& b, const Values& x) {
    Values results;
    for (const PadMode mode : {PadMode::kConstant, PadMode::kEdge,
                               PadMode::kReflect, PadMode::kWrap}) {
      const Value fill = b.ScalarLike(x[0], 7);
      results.push_back(
          b.Emit(op::Pad{mode, {0, 9, -2}, {0, 1, 3}}, {x[0], fill}));
      results.push_back(
          b.Emit(op::Pad{mode, {-1, 2, 3}, {0, -1, 0}}, {x[0], fill}));
    }
    return results;
  });
}

TEST(Indexing, GathersFromEitherEnd) {
  const Tensors inputs = {RandomTensor({3, 7, 5}),
                          RandomIntegers(DType::kI64, {2, 4}, -7, 6),
                          RandomIntegers(DType::kI64, {2, 9, 4}, -7, 6)};
  ExpectAgrees(inputs, [](Builder& b, const Values& x) {
    return Values{Gather(b, x[0], x[1], 1),
                  b.Emit(op::GatherElements{1}, {x[0], x[2]})};
  });
}

TEST(Indexing, AnIndexOutOfRangeFailsItsRunAlone) {
  const Tensors good = {Integers({2}, {0, -5})};
  const GraphPtr graph = GraphFor(good, [](Builder& b, const Values& x) {
    b.SetName("lookup");
    return Values{Gather(b, Weights(b, {5, 4}), x[0], 0)};
  });
  const auto network = Load(graph);
  // The first is during the audit, and the rest after it.
  for (const int64_t index : {int64_t{5}, int64_t{-6}, int64_t{1} << 40}) {
    const absl::Status status =
        network->Run(Tensors{Integers({2}, {1, index})}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(
        std::string(status.message()),
        testing::ContainsRegex("lookup.*index " + std::to_string(index) +
                               " is out of range for an axis of size 5"));
    ExpectClose(Must(network->Run(good)), Interpret(*graph, good), 0);
  }
}

TEST(Indexing, PositionsAndSizesOfAnOpenAxis) {
  const GraphPtr graph = MakeGraph(
      {{DType::kF32, {Dim::Symbol("n")}}}, [](Builder& b, const Values& x) {
        const Dim n = b.dim(x[0], 0);
        return Values{b.Emit(op::Iota{n}, {}), b.FromSizes({n * 2, 5})};
      });
  const auto network = Load(graph);
  EXPECT_THAT(BackEndsOf(*network), testing::Each(GpuContext().name()));
  ExpectClose(Must(network->Run(Tensors{RandomTensor({3})})),
              {Integers({3}, {0, 1, 2}), Integers({2}, {6, 5})}, 0);
}

TEST(Resize, InEveryInterpolation) {
  ExpectAgrees({RandomTensor({2, 7, 10, 3})}, [](Builder& b, const Values& x) {
    Values results;
    for (const auto how : {Interpolation::kNearest, Interpolation::kLinear,
                           Interpolation::kCubic}) {
      results.push_back(b.Emit(
          op::Resize{{2, 15, 4, 3}, how, op::Resize::kAlignCorners}, {x[0]}));
      results.push_back(
          b.Emit(op::Resize{.dims = {2, 3, 25, 3},
                            .interpolation = how,
                            .coordinates = op::Resize::kHalfPixel,
                            .antialias = how != Interpolation::kNearest},
                 {x[0], b.Constant(Floats({4}, {1, 0.5, 2.5, 1}))}));
    }
    return results;
  });
}

TEST(Pool, EveryKindWithPaddingAndOverhang) {
  const Window window = {{3, 2}, {2, 3}, {1, 2}, {1, 1}, {1, 0}};
  ExpectAgrees(
      {AwkwardTensor({2, 10, 9, 5}), AwkwardTensor({2, 10, 9, 8})},
      [&](Builder& b, const Values& inputs) {
        Values results;
        for (const auto kind : {op::Pool::kMax, op::Pool::kAverage,
                                op::Pool::kAverageWithPadding}) {
          for (const Value x : inputs) {
            results.push_back(b.Emit(op::Pool{kind, window, false}, {x}));
            results.push_back(b.Emit(op::Pool{kind, window, true}, {x}));
          }
        }
        return results;
      });
}

}  // namespace
}  // namespace inferry::test
