#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/backends/reference/evaluate.h"
#include "engine/tensor/convert.h"
#include "tests/engine/cpu/harness.h"
#include "tests/engine/support/graphs.h"
#include "tests/engine/support/stops.h"

namespace inferry::cpu {
namespace {

using AttentionOperand = op::Attention::Operand;
using SequenceOffsets = std::vector<int64_t>;

Case AttentionCase(Random& random, op::Attention op, int64_t depth,
                   const SequenceOffsets& queries,
                   const SequenceOffsets& keys) {
  const int64_t width = op.heads * depth;
  return {.op = op,
          .inputs = {random.Values({queries.back(), width}),
                     random.Values({keys.back(), width}),
                     random.Values({keys.back(), width}),
                     test::Integers({std::ssize(queries)}, queries),
                     test::Integers({std::ssize(keys)}, keys)},
          .tolerance = 1e-5};
}

// Some sequences are empty, and some have fewer queries than keys.
Case AnyAttention(Random& random) {
  op::Attention op = {random.Int(1, 3)};
  if (random.Coin()) op.reach = random.Pick({0, 1, 5, 40});
  SequenceOffsets queries = {0};
  SequenceOffsets keys = {0};
  for (int64_t left = random.Int(1, 4); left > 0; --left) {
    const int64_t length =
        random.Int(left == 1 ? 1 : 0, random.Pick({2, 20, 20, 130}));
    keys.push_back(keys.back() + length);
    queries.push_back(queries.back() +
                      (random.Int(0, 3) > 0
                           ? length
                           : random.Int(left == 1 ? 1 : 0, length)));
  }
  Case made = AttentionCase(random, op, random.Pick({1, 3, 8, 17, 32, 67}),
                            queries, keys);
  if (random.Coin())
    made.inputs.push_back(
        random.Values({op.heads, random.Pick({1, 3, 15, 301})}));
  return made;
}

Tensor AttendOnCpu(const Case& test) {
  return test::Must(
      test::Must(Network::Create(GraphOf(test), test::CpuContext(),
                                 {.warm_up = false}))
          ->Run(test.inputs))[0];
}

TEST(Attention, RaggedSequences) {
  OnEachTarget(40, [](Random& random) { ExpectAgrees(AnyAttention(random)); });
}

TEST(Attention, ASequenceOfSeveralTasks) {
  OnEachTarget(1, [](Random& random) {
    for (const int64_t reach : {int64_t{3}, int64_t{400}, kMaxElements}) {
      Case test =
          AttentionCase(random, {1, reach}, 3, {0, 2, 431}, {0, 2, 431});
      test.inputs.push_back(random.Values({1, 41}));
      ExpectAgrees(test);
    }
  });
}

// With a depth of 4, a query of (2, 0, 0, 0) scores a key by its first value.
// Those are logarithms, so the first head weighs the keys 1 : 2 : 5. The
// second head's queries are 0, so it weighs them equally.
TEST(Attention, TheReferenceGivesAWorkedExample) {
  const auto rows = [](const std::vector<float>& first,
                       const std::vector<float>& second) {
    std::vector<float> values(4 * 8);
    for (size_t row = 0; row < 4; ++row) {
      values[8 * row] = first[row];
      values[8 * row + 4] = second[row];
    }
    return test::Floats({4, 8}, values);
  };
  const Tensor offsets = test::Integers({3}, {0, 1, 4});
  test::Tensors inputs = {
      rows({2, 2, 2, 2}, {0, 0, 0, 0}),
      rows({9, 0, std::log(2.0F), std::log(5.0F)}, {1, 2, 3, 4}),
      rows({-7, 8, 16, 24}, {5, 3, 6, 12}), offsets, offsets};
  const auto error = [&](op::Attention op, const Tensor& expected) {
    return test::RelativeError(test::Must(reference::Evaluate(op, inputs))[0],
                               expected);
  };
  EXPECT_LT(error({2}, rows({-7, 20, 20, 20}, {5, 7, 7, 7})), 1e-6);
  EXPECT_LT(
      error({2, 1}, rows({-7, 40.0F / 3, 20, 152.0F / 7}, {5, 4.5, 7, 9})),
      1e-6);
  // The first head triples the weight of later keys, and the second doubles
  // that of earlier ones.
  inputs.push_back(
      test::Floats({2, 3}, {0, 0, std::log(3.0F), std::log(2.0F), 0, 0}));
  EXPECT_LT(error({2}, rows({-7, 464.0F / 22, 400.0F / 18, 20}, {5, 7, 6, 6})),
            1e-6);
}

TEST(Attention, ASequencesBitsDoNotDependOnItsMates) {
  OnEachTarget(15, [](Random& random) {
    const Case whole = AnyAttention(random);
    const Tensor together = AttendOnCpu(whole);
    const auto queries =
        ToVector<int64_t>(whole.inputs[AttentionOperand::kQueryOffsets]);
    const auto keys =
        ToVector<int64_t>(whole.inputs[AttentionOperand::kKeyOffsets]);
    for (size_t s = 0; s + 1 < keys.size(); ++s) {
      const int64_t count = queries[s + 1] - queries[s];
      const int64_t length = keys[s + 1] - keys[s];
      if (count == 0) continue;
      Case alone = whole;
      std::ranges::copy(
          test::Tensors{
              whole.inputs[AttentionOperand::kQueries].Rows(queries[s], count),
              whole.inputs[AttentionOperand::kKeys].Rows(keys[s], length),
              whole.inputs[AttentionOperand::kValues].Rows(keys[s], length),
              test::Integers({2}, {0, count}),
              test::Integers({2}, {0, length})},
          alone.inputs.begin());
      EXPECT_TRUE(
          test::HaveSameBits(test::Tensors{AttendOnCpu(alone)},
                             test::Tensors{together.Rows(queries[s], count)}))
          << "sequence " << s;
    }
  });
}

TEST(Attention, NansStayInTheirSequence) {
  OnEachTarget(1, [](Random& random) {
    Case test = AttentionCase(random, {2}, 5, {0, 7, 10, 21}, {0, 7, 10, 21});
    const Tensor before = AttendOnCpu(test);
    for (int i = 0; i < 3; ++i)
      std::ranges::fill(test.inputs[i].mutable_values<float>().subspan(70, 30),
                        NAN);
    const Tensor after = AttendOnCpu(test);
    EXPECT_TRUE(std::isnan(after.values<float>()[70]));
    EXPECT_TRUE(test::HaveSameBits(
        test::Tensors{after.Rows(0, 7), after.Rows(10, 11)},
        test::Tensors{before.Rows(0, 7), before.Rows(10, 11)}));
  });
}

TEST(Attention, BadOffsetsAreAnError) {
  Random random;
  const SequenceOffsets sound = {0, 2, 3, 5};
  const auto expect_refused = [&](AttentionOperand operand,
                                  const SequenceOffsets& offsets,
                                  const char* reason) {
    SCOPED_TRACE(testing::PrintToString(offsets));
    Case test = AttentionCase(random, {2}, 3, sound, sound);
    test.inputs[operand] = test::Integers({4}, offsets);
    for (const absl::Status& status :
         {StatusOfRun(test),
          reference::Evaluate(test.op, test.inputs).status()}) {
      EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
      EXPECT_THAT(std::string(status.message()), testing::HasSubstr(reason));
    }
  };
  for (const SequenceOffsets& offsets :
       std::vector<SequenceOffsets>{{1, 2, 3, 5},
                                    {-1, 2, 3, 5},
                                    {0, 2, 3, 4},
                                    {0, 2, 3, 6},
                                    {0, 3, 2, 5},
                                    {0, INT64_MIN, 3, 5},
                                    {0, 2, INT64_MAX, 5}}) {
    expect_refused(AttentionOperand::kQueryOffsets, offsets, "do not add up");
    expect_refused(AttentionOperand::kKeyOffsets, offsets, "do not add up");
  }
  expect_refused(AttentionOperand::kKeyOffsets, {0, 2, 2, 5},
                 "sequence 1 has more queries than keys");
}

TEST(Attention, OperandsThatDoNotFitAreAnError) {
  Random random;
  const Case sound = AttentionCase(random, {2}, 3, {0, 4}, {0, 4});
  const auto is_refused = [&](op::Attention op, size_t operand,
                              const Tensor& value) {
    test::Tensors inputs = sound.inputs;
    inputs.resize(std::max(inputs.size(), operand + 1));
    inputs[operand] = value;
    return absl::IsInvalidArgument(reference::Evaluate(op, inputs).status());
  };
  const Tensor bias = random.Values({2, 3});
  EXPECT_FALSE(is_refused({2}, AttentionOperand::kBias, bias));
  for (const op::Attention op :
       {op::Attention{0}, {4}, {2, -1}, {2, INT64_MAX}})
    EXPECT_TRUE(is_refused(op, AttentionOperand::kKeys, random.Values({4, 6})));
  EXPECT_TRUE(is_refused({3}, AttentionOperand::kBias, bias));
  EXPECT_TRUE(is_refused({2}, AttentionOperand::kBias, random.Values({2, 4})));
  EXPECT_TRUE(
      is_refused({2}, AttentionOperand::kQueries, random.Values({4, 8})));
  EXPECT_TRUE(
      is_refused({2}, AttentionOperand::kValues, random.Values({3, 6})));
  EXPECT_TRUE(is_refused({2}, AttentionOperand::kKeyOffsets,
                         test::Integers({3}, {0, 4, 4})));
}

}  // namespace
}  // namespace inferry::cpu
