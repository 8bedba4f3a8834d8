#include <gtest/gtest.h>

#include "engine/backends/reference/evaluate.h"
#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"

namespace inferry::cpu {
namespace {

TEST(NonMaxSuppression, KeepsTheReferencesBoxesInItsOrder) {
  Repeat(60, [](Random& random) {
    const Shape shape = {random.Int(1, 2), random.Pick({1, 3, 40}),
                         random.Pick({0, 1, 30, 700})};
    // Whole numbers have ties.
    const test::Tensors inputs = {
        random.Awkward({shape[0], shape[2], 4}),
        random.Coin()
            ? random.Awkward(shape)
            : ConvertTo(DType::kF32, random.Values(shape, DType::kI64)).value(),
        test::Integers({}, {random.Pick({-1, 0, 3, 1000})}),
        test::Floats({}, {random.Pick({0.0F, 0.5F, 0.95F})}),
        test::Floats({}, {random.Pick({-5.0F, 0.0F, 1.5F})})};
    std::vector<Type> types;
    for (const Tensor& input : inputs)
      types.push_back({input.dtype(), ToDims(input.shape())});
    const op::NonMaxSuppression op = {Dim::Symbol("kept")};
    const auto network = test::Must(Network::Create(
        test::MakeGraph(
            types,
            [&](Builder& b, const Values& x) { return b.EmitAll(op, x); }),
        test::CpuContext(), {.warm_up = false}));
    EXPECT_EQ(network->steps().back().backend, "cpu");
    const Tensor actual = test::Must(network->Run(inputs))[0];
    const Tensor expected = test::Must(reference::Evaluate(op, inputs))[0];
    EXPECT_EQ(actual.shape(), expected.shape());
    EXPECT_EQ(ToVector<int64_t>(actual), ToVector<int64_t>(expected));
  });
}

}  // namespace
}  // namespace inferry::cpu
