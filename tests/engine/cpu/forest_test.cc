#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

#include "engine/backends/reference/evaluate.h"
#include "engine/graph/trees.h"
#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

// Few, so that features often equal bounds. Some are not floats.
double AnyNumber(Random& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return random.Pick<double>({-kInfinity, -1e300, -1, -1e-320, -0.0, 0, 1e-45,
                              0.1, 0.1F, 1, 1e300, kInfinity, NAN, -NAN});
}

std::shared_ptr<const Trees> AnyTrees(Random& random) {
  Trees trees = {.features = random.Pick({1, 7, 3000}),
                 .targets = random.Int(1, 3),
                 .combine = random.Pick({ReduceKind::kSum, ReduceKind::kSum,
                                         ReduceKind::kMin, ReduceKind::kMax})};
  const int64_t most_votes = random.Pick({1, 4});
  for (int64_t leaves = random.Int(1, 40); leaves > 0; --leaves) {
    for (int64_t votes = random.Int(0, most_votes); votes > 0; --votes) {
      trees.votes.push_back(
          {static_cast<int32_t>(random.Int(0, trees.targets - 1)),
           random.Int(-9, 9) / 7.0});
    }
    trees.first_votes.push_back(static_cast<int32_t>(trees.votes.size()));
  }
  const auto link = [&] {
    return static_cast<Trees::Link>(
        random.Int(-trees.leaf_count(), std::ssize(trees.branches) - 1));
  };
  for (int64_t count = random.Pick({0, 5, 400}); count > 0; --count) {
    trees.branches.push_back(
        {AnyNumber(random), AnyNumber(random),
         static_cast<int32_t>(random.Int(0, trees.features - 1)), link(),
         link()});
  }
  for (int64_t count = random.Int(1, 70); count > 0; --count)
    trees.roots.push_back(link());
  return std::make_shared<const Trees>(std::move(trees));
}

TEST(Forest, GivesTheReferencesBitsForAnyBatchAndWidth) {
  Repeat(40, [](Random& random) {
    const op::Forest op = {AnyTrees(random)};
    const Shape shape = {op.trees->features > 7 ? 20 : random.Pick({1, 9, 600}),
                         op.trees->features + random.Int(0, 2)};
    std::vector<double> numbers(ElementCount(shape));
    std::ranges::generate(numbers, [&] { return AnyNumber(random); });
    const Tensor x = test::Must(
        MakeTensor(random.Pick({DType::kF32, DType::kF64}), shape, numbers));
    const test::GraphPtr graph = test::MakeGraph(
        {{x.dtype(), {Dim::Symbol("rows"), shape[1]}}},
        [&](Builder& b, const Values& in) { return b.EmitAll(op, in); });
    const auto network = test::Must(
        Network::Create(graph, test::CpuContext(), {.warm_up = false}));
    ASSERT_EQ(network->steps()[0].backend, "cpu");
    const Tensor expected =
        test::Must(reference::Evaluate(op, {&x, 1})).front();
    for (const int width : {1, 4}) {
      const int64_t first = width == 1 ? random.Int(0, shape[0] - 1) : 0;
      const Tensor rows = x.Rows(first, shape[0] - first);
      const Tensor actual = test::Must(network->Run({&rows, 1}, width))[0];
      EXPECT_EQ(std::memcmp(actual.bytes(),
                            expected.Rows(first, shape[0] - first).bytes(),
                            actual.byte_size()),
                0);
    }
  });
}

}  // namespace
}  // namespace inferry::cpu
