// Networks whose ranks depend on sizes, and runs on made-up values.

#include <algorithm>

#include "engine/graph/specialization.h"
#include "gmock/gmock.h"
#include "tests/engine/support/graphs.h"

namespace inferry::test {
namespace {

// Squeezes four open sizes, and counts how often it is lowered.
GraphPtr SqueezeOfFour(int& lowerings) {
  ModelLowering lower = [&lowerings]() -> absl::StatusOr<GraphPtr> {
    ++lowerings;
    const Dims dims = {Dim::Symbol("a"), Dim::Symbol("b"), Dim::Symbol("c"),
                       Dim::Symbol("d")};
    return MakeGraph(dims, [](Builder& b, Value x) {
      DeclareInputs(b, {x});
      return SqueezeAll(b, x);
    });
  };
  return Must(LowerForLikelySizes(lower, [&] { return lower; }));
}

Shape ShapeAfter(const Network& network, const Shape& input) {
  return Must(network.Run(Tensors{RandomTensor(input)}))[0].shape();
}

TEST(Variants, OneServesAllSizesThatGiveItsRank) {
  int lowerings = 0;
  const auto network =
      Must(Network::Create(SqueezeOfFour(lowerings), CpuContext()));
  EXPECT_FALSE(network->batch_axes());
  EXPECT_EQ(ShapeAfter(*network, {1, 2, 3, 4}), (Shape{2, 3, 4}));
  EXPECT_EQ(lowerings, 1);
  for (int64_t size = 2; size < 40; ++size)
    EXPECT_EQ(ShapeAfter(*network, {size, 1, 3, 1}), (Shape{size, 3}));
  EXPECT_EQ(lowerings, 2);
}

TEST(Variants, OnlyTheLatestAreKept) {
  int lowerings = 0;
  const auto network =
      Must(Network::Create(SqueezeOfFour(lowerings), CpuContext()));
  for (int bits = 0; bits < 16; ++bits) {
    Shape shape;
    for (int axis = 0; axis < 4; ++axis)
      shape.push_back(1 + (bits >> axis & 1));
    EXPECT_EQ(ShapeAfter(*network, shape),
              Shape(std::ranges::count(shape, 2), 2));
  }
  EXPECT_EQ(lowerings, 16);
  EXPECT_EQ(ShapeAfter(*network, {2, 2, 2, 2}).size(), 4);
  EXPECT_EQ(lowerings, 16);
  EXPECT_EQ(ShapeAfter(*network, {1, 1, 1, 1}).size(), 0);
  EXPECT_EQ(lowerings, 17);
}

TEST(Probe, ANetworkTooCostlyToWarmUpLoadsAndIsBatched) {
  const GraphPtr graph =
      MakeGraph({Dim::Symbol("batch"), 1, 1}, [](Builder& b, Value x) {
        const Value square = Expand(b, x, {b.dim(x, 0), 8000, 8000});
        return Reduce(b, ReduceKind::kMax, MatMul(b, square, square), {1, 2});
      });
  const Tensors example = {RandomTensor({1, 1, 1})};
  const auto network = Must(Network::Create(
      graph, CpuContext(),
      {.example_inputs = example, .example_sizes_are_fixed = true}));
  EXPECT_TRUE(network->batchable());
  EXPECT_EQ(network->memory().arena_bytes, 0);
  EXPECT_TRUE(absl::IsDeadlineExceeded(network->Probe(example).status()));
}

TEST(Probe, TwoRowsThatFitAloneFitTogether) {
  // A row holds 137 MiB, of the 256 that made-up sizes are allowed.
  const GraphPtr graph =
      MakeGraph({Dim::Symbol("batch"), 1, 1}, [](Builder& b, Value x) {
        return Expand(b, x, {b.dim(x, 0), 6000, 6000});
      });
  const auto network =
      Must(Network::Create(graph, CpuContext(), {.warm_up = false}));
  const auto probe = [&](int64_t rows) {
    const Tensors inputs = {RandomTensor({rows, 1, 1})};
    return network->Probe(inputs, 0, /*sizes_are_made_up=*/true).status();
  };
  EXPECT_EQ(probe(2), absl::OkStatus());
  EXPECT_TRUE(absl::IsDeadlineExceeded(probe(4)));
}

}  // namespace
}  // namespace inferry::test
