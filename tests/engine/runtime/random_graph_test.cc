// Seeded random graphs go through every pass, the planner and the CPU back end,
// and must give what their nodes define. INFERRY_RANDOM_GRAPHS sets how many,
// and INFERRY_RANDOM_SEED the first seed.

#include <cstdlib>
#include <limits>
#include <set>
#include <string>

#include "engine/tensor/convert.h"
#include "gmock/gmock.h"
#include "tests/engine/runtime/graph_maker.h"

namespace inferry::test {
namespace {

constexpr int kQuickRound = 400;
constexpr double kTolerance = 1e-4;

int Setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}

// `rows` with NaN and both infinities all over its middle row.
Tensor Poisoned(const Tensor& rows) {
  using Limits = std::numeric_limits<float>;
  const std::vector<float> poisons = {Limits::quiet_NaN(), Limits::infinity(),
                                      -Limits::infinity()};
  std::vector<float> values = ToVector<float>(rows);
  const size_t row = values.size() / 3;
  for (size_t i = 0; i < row; ++i) values[row + i] = poisons[i % 3];
  return Floats(rows.shape(), values);
}

void CheckAgainstDefinition(const Network& network, const RandomGraph& made) {
  // What a run leaves in the arena and in scratch memory must not matter.
  const Tensor poisoned = Poisoned(made.input);
  Must(network.Run(Tensors{poisoned.Rows(1, 1)}));
  const Tensors alone = Must(network.Run(Tensors{made.input.Rows(2, 1)}));
  const Tensors expected = Interpret(*made.graph, {made.input.Rows(2, 1)});
  for (size_t i = 0; i < alone.size(); ++i)
    EXPECT_LT(RelativeError(alone[i], expected[i]), kTolerance);
  const std::optional<BatchAxes>& axes = network.batch_axes();
  if (!axes || axes->inputs[0] != 0) return;

  const Tensors beside_poison = Must(network.Run(Tensors{poisoned}));
  const Tensors batch = Must(network.Run(Tensors{made.input}));
  const Tensors first = Interpret(*made.graph, {made.input.Rows(0, 1)});
  for (size_t i = 0; i < batch.size(); ++i) {
    const auto row_of = [&](const Tensors& outputs, int row) {
      return Must(RowsAlong(axes->outputs[i], outputs[i], row, 1));
    };
    EXPECT_LT(RelativeError(row_of(batch, 0), first[i]), kTolerance);
    EXPECT_LT(RelativeError(row_of(batch, 2), expected[i]), kTolerance);
    for (const int row : {0, 2}) {
      EXPECT_EQ(ToVector<float>(row_of(beside_poison, row)),
                ToVector<float>(row_of(batch, row)));
    }
  }
}

TEST(RandomGraphs, RunAsTheirNodesDefineAloneInBatchesAndBesideNan) {
  const int count = Setting("INFERRY_RANDOM_GRAPHS", kQuickRound);
  const int first = Setting("INFERRY_RANDOM_SEED", 0);
  int batchable = 0;
  std::set<std::string> methods;
  for (int seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomGraph made = MakeRandomGraph(seed);
    const auto network =
        Must(Network::Create(made.graph, CpuContext(), {.warm_up = false}));
    CheckAgainstDefinition(*network, made);
    batchable += network->batchable() ? 1 : 0;
    for (const StepReport& step : network->steps()) methods.insert(step.method);
  }
  if (count < kQuickRound) return;
  EXPECT_GT(batchable, count / 4);
  EXPECT_LT(batchable, count);
  EXPECT_THAT(methods,
              testing::IsSupersetOf({"oneDNN", "packed", "windowed",
                                     "tap by tap", "Winograd 4x4", "attention",
                                     "row by row", "one copy", "one pass"}));
}

}  // namespace
}  // namespace inferry::test
