// Networks that are stopped as they load, plan and run.

#include <string>

#include "engine/backends/reference/evaluate.h"
#include "engine/graph/specialization.h"
#include "gtest/gtest.h"
#include "tests/engine/runtime/graph_maker.h"
#include "tests/engine/support/stops.h"

namespace inferry::test {
namespace {

// Calls `attempt`, stopped at each of its checkpoints in turn, or at every
// `step`th. Returns how many passed in the call that ran to its end.
template <typename Attempt>
int64_t StopEverywhere(const Attempt& attempt, int64_t step = 1) {
  for (int64_t passes = 0;; passes += step) {
    const StopAfter stop(passes);
    const absl::Status status = attempt();
    if (stop.calls() <= passes) {
      EXPECT_EQ(status, absl::OkStatus());
      return stop.calls();
    }
    EXPECT_EQ(status, StopAfter::Error()) << "after " << passes;
  }
}

std::unique_ptr<Network> Cold(const GraphPtr& graph) {
  return Must(Network::Create(graph, CpuContext(), {.warm_up = false}));
}

TEST(Stop, EndsARunOfARandomGraphAnywhereAndLeavesNoTrace) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomGraph made = MakeRandomGraph(seed);
    const Tensors inputs = {made.input.Rows(0, 1)};
    const Tensors expected = Must(Cold(made.graph)->Run(inputs));
    const auto network = Cold(made.graph);
    const auto run = [&] {
      const absl::StatusOr<Tensors> outputs =
          network->Run(inputs, 1 + seed % 2);
      EXPECT_TRUE(!outputs.ok() || HaveSameBits(*outputs, expected));
      return outputs.status();
    };
    // The first round stops the planning too.
    StopEverywhere(run);
    const int64_t checkpoints = StopEverywhere(run);
    EXPECT_GT(checkpoints, std::ssize(Must(network->Profile(inputs))));
  }
}

TEST(Stop, EndsALoadAnywhereWithItsOwnError) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const GraphPtr graph = MakeRandomGraph(seed).graph;
    const bool batchable =
        Must(Network::Create(graph, CpuContext()))->batchable();
    const auto load = [&] {
      const auto network = Network::Create(graph, CpuContext());
      EXPECT_TRUE(!network.ok() || (*network)->batchable() == batchable);
      return network.status();
    };
    EXPECT_GT(StopEverywhere(load, 7), 2 * std::ssize(graph->nodes()));
  }
}

TEST(Stop, WhileAVariantIsMadeIsNoFaultOfTheInputsAndIsNotRemembered) {
  const Tensor weights = RandomTensor({256, 256});
  ModelLowering lower = [&]() -> absl::StatusOr<GraphPtr> {
    Builder b(reference::Evaluate);
    const Value x = b.Input("x", {DType::kF32, {Dim::Symbol("rows"), 256}});
    DeclareInputs(b, {x});
    // Folding this passes checkpoints.
    const Value turned = b.Transpose(b.Constant(weights), {1, 0});
    b.Output("y", SqueezeAll(b, Dense(b, x, turned)));
    return std::move(b).Finish();
  };
  const GraphPtr graph =
      Must(LowerForLikelySizes(lower, [&] { return lower; }));
  const Tensors inputs = {RandomTensor({3, 256})};
  const Tensors expected = Must(Cold(graph)->Run(inputs));
  const auto network = Cold(graph);
  ASSERT_FALSE(network->IsCompiledFor(inputs));
  StopEverywhere([&] { return network->Run(inputs).status(); });
  EXPECT_TRUE(HaveSameBits(Must(network->Run(inputs)), expected));
}

TEST(Stop, SkipsTheRemainingTasksOfAStep) {
  const auto network = Cold(MakeGraph({1 << 20}, Relu));
  const Tensors inputs = {RandomTensor({1 << 20})};
  const auto run = [&] { return network->Run(inputs).status(); };
  EXPECT_GE(StopEverywhere(run, 50), 128);
  const StopAfter stop(10);
  EXPECT_EQ(run(), StopAfter::Error());
  // Each thread learns of it once, and then the network asks.
  EXPECT_LE(stop.calls(), 10 + CpuContext().pool().size() + 1);
}

}  // namespace
}  // namespace inferry::test
