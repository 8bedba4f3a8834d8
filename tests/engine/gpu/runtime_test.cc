// Partitioning, memory, recordings, the kernel cache and the audit.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <latch>
#include <set>
#include <thread>

#include "engine/backends/gpu/device/gpu.h"
#include "engine/backends/gpu/device/kernel_cache.h"
#include "engine/base/file.h"
#include "engine/tensor/convert.h"
#include "tests/engine/gpu/harness.h"
#include "tests/engine/gpu/test_device.h"
#include "tests/engine/support/stops.h"

namespace inferry::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string MessageOf(const absl::Status& status) {
  return std::string(status.message());
}

// Two dense layers around a softmax, on any number of rows.
GraphPtr SmallNetwork(int64_t width = 8) {
  return MakeGraph({Dim::Symbol("rows"), width}, [&](Builder& b, Value x) {
    x = Dense(b, x, Weights(b, {width, width}));
    b.SetName("middle");
    x = Softmax(b, x, 1);
    b.SetName("last");
    return Dense(b, x, Weights(b, {width, width}));
  });
}

TEST(Partition, WhatHasNoKernelRunsOnTheCpuBetweenAsFewCrossingsAsPossible) {
  const Tensors inputs = {RandomTensor({3, 8})};
  const GraphPtr graph = GraphFor(inputs, [](Builder& b, const Values& x) {
    const Value weights = Weights(b, {8, 8});
    const Value first = Dense(b, x[0], weights);
    const Value early = b.Emit(op::TopK{1, 8}, {x[0]});
    const Value second = Dense(b, early, weights);
    const Value sorted = b.Emit(op::TopK{1, 8}, {first});
    const Value third = Dense(b, Relu(b, second), Weights(b, {8, 8}));
    return Values{b.Add(b.Mul(sorted, third), first), b.Reshape(first, {24})};
  });
  const auto network = Load(graph);
  const std::string gpu = GpuContext().name();
  EXPECT_THAT(BackEndsOf(*network),
              ElementsAre("cpu", gpu, gpu, gpu, "cpu", gpu));
  ExpectClose(Must(network->Run(inputs)), Interpret(*graph, inputs), 2e-5);
}

TEST(Partition, AfterSizesFromDataOnlyProductsGoBackToTheDevice) {
  const GraphPtr graph = MakeGraph({6}, [](Builder& b, Value x) {
    const auto kept = [&](Value from) {
      const Value places =
          b.Emit(op::NonZero{Dim::Symbol("n")}, {Relu(b, from)});
      return Gather(b, from, b.Reshape(places, {b.dim(places, 1)}), 0);
    };
    const Value column = Unsqueeze(b, kept(x), {1});
    const Value scaled = Dense(b, column, b.Constant(Floats({1, 1}, {2})),
                               b.Constant(Floats({1}, {-5})));
    return kept(Squeeze(b, scaled, {1}));
  });
  const auto network = Load(graph);
  EXPECT_EQ(BackEndsOf(*network).front(), "cpu");
  EXPECT_THAT(BackEndsOf(*network), testing::Contains(GpuContext().name()));
  EXPECT_EQ(BackEndsOf(*network).back(), "cpu");
  // With no row at first, so that the audit has nothing to see.
  ExpectClose(Must(network->Run(Tensors{Floats({6}, {0, 0, -1, 0, 0, 0})})),
              {Floats({0}, {})}, 0);
  ExpectClose(Must(network->Run(Tensors{Floats({6}, {1, -4, 3, 0, 2, 9})})),
              {Floats({2}, {1, 13})}, 0);
}

TEST(Runs, OverlapAndChangeSizeWithRecordings) {
  DeviceRig rig = {.records = true};
  const auto rigged = ContextOn(MakeTestDevice(rig));
  const GraphPtr graph = SmallNetwork();
  std::vector<Tensors> inputs;
  for (const int64_t rows : {1, 3, 1, 500, 3, 1})
    inputs.push_back({RandomTensor({rows, 8})});
  const auto cpu = Load(graph, CpuContext());
  for (const Context* context :
       std::vector<const Context*>{&GpuContext(), rigged.get()}) {
    const auto network = Load(graph, *context);
    // The rig's own notes of a plan are not thread-safe.
    for (const Tensors& input : inputs) Must(network->Run(input));
    const auto run_all = [&] {
      for (int round = 0; round < 5; ++round) {
        for (const Tensors& input : inputs)
          ExpectClose(Must(network->Run(input)), Must(cpu->Run(input)), 2e-5);
      }
    };
    const std::jthread second(run_all);
    const std::jthread third(run_all);
    run_all();
  }
  EXPECT_GT(rig.replays, 60);
}

TEST(Runs, ThatAreStoppedSpoilNeitherTheAuditNorARecording) {
  DeviceRig rig = {.records = true};
  const auto context = ContextOn(MakeTestDevice(rig));
  const GraphPtr graph = SmallNetwork();
  const auto network =
      Must(Network::Create(graph, *context, {.warm_up = false}));
  const Tensors inputs = {RandomTensor({3, 8})};
  const Tensors expected = Interpret(*graph, inputs);
  // The first run that ends is audited, and the later ones are replayed.
  for (int round = 0; round < 3; ++round) {
    for (int passes = 0;; ++passes) {
      const StopAfter stop(passes);
      const absl::StatusOr<Tensors> outputs = network->Run(inputs);
      if (stop.calls() > passes) {
        ASSERT_EQ(outputs.status(), StopAfter::Error());
        continue;
      }
      EXPECT_GE(passes, 2);
      ExpectClose(Must(outputs), expected, 2e-5);
      break;
    }
  }
  EXPECT_GE(rig.replays, 2);
}

TEST(Runs, ThatAreLongAreReplayedInPiecesAndStopBetweenThem) {
  DeviceRig rig = {.records = true,
                   .launch_time = std::chrono::milliseconds(20)};
  const auto context = ContextOn(MakeTestDevice(rig));
  const GraphPtr graph = SmallNetwork();
  const auto network = Load(graph, *context);
  const Tensors inputs = {RandomTensor({3, 8})};
  const Tensors expected = Interpret(*graph, inputs);
  Must(network->Run(inputs));
  std::set<int> pieces_run;
  for (int passes = 0;; ++passes) {
    rig.replays = 0;
    const StopAfter stop(passes);
    const absl::StatusOr<Tensors> outputs = network->Run(inputs);
    pieces_run.insert(rig.replays);
    if (stop.calls() > passes) continue;
    ExpectClose(Must(outputs), expected, 2e-5);
    break;
  }
  EXPECT_THAT(pieces_run, ElementsAre(0, 1, 2, 3));
}

TEST(Runs, KeepTheirPlansWhenARoutineOfAnotherSizeIsReplaced) {
  DeviceRig rig = {.has_routines = true, .records = true};
  const auto context = ContextOn(MakeTestDevice(rig));
  const auto network = Load(SmallNetwork(), *context);
  const Tensors large = {RandomTensor({500, 8})};
  Must(network->Run(large));
  rig.fails_to_launch = true;
  Must(network->Run(Tensors{RandomTensor({5, 8})}));
  rig.fails_to_launch = false;
  ASSERT_GT(context->ReportDevice().failed_routines, 0);
  // A new plan's first run is never a replay.
  rig.replays = 0;
  Must(network->Run(large));
  EXPECT_GT(rig.replays, 0);
}

TEST(Runs, GoOnWithoutALibraryThatFails) {
  const GraphPtr graph = SmallNetwork();
  for (bool DeviceRig::* const failure :
       {&DeviceRig::fails_to_plan, &DeviceRig::fails_to_launch}) {
    DeviceRig rig = {.has_routines = true};
    const auto context = ContextOn(MakeTestDevice(rig));
    const auto network = Must(Network::Create(graph, *context));
    EXPECT_EQ(context->ReportDevice().failed_routines, 0);
    rig.*failure = true;
    const Tensors inputs = {RandomTensor({5, 8})};
    ExpectClose(Must(network->Run(inputs)), Interpret(*graph, inputs), 2e-5);
    const uint64_t failures = context->ReportDevice().failed_routines;
    EXPECT_GT(failures, 0);
    Must(network->Run(inputs));
    EXPECT_EQ(context->ReportDevice().failed_routines, failures);
  }
}

TEST(Memory, AnArenaThatProvesTooLargeIsNotKept) {
  DeviceRig rig = {.largest_lazy_allocation = 1 << 20};
  const auto context = ContextOn(MakeTestDevice(rig));
  const auto network = Load(SmallNetwork(), *context);
  EXPECT_TRUE(absl::IsResourceExhausted(
      network->Run(Tensors{RandomTensor({20000, 8})}).status()));
  EXPECT_TRUE(network->Run(Tensors{RandomTensor({3, 8})}).ok());
}

TEST(Runs, ANewSizeCompilesNoKernel) {
  DeviceRig rig;
  const auto context = ContextOn(MakeTestDevice(rig));
  const auto network = Load(SmallNetwork(), *context);
  Must(network->Run(Tensors{RandomTensor({9, 8})}));
  const int before = rig.compilations;
  for (int64_t rows = 10; rows < 20; ++rows)
    Must(network->Run(Tensors{RandomTensor({rows, 8})}));
  EXPECT_EQ(rig.compilations, before);
}

TEST(Runs, AreProfiledStepByStep) {
  const auto timings =
      Must(Load(SmallNetwork())->Profile(Tensors{RandomTensor({2, 8})}));
  ASSERT_EQ(timings.size(), 3);
  EXPECT_EQ(timings[1].step.node, "middle");
  EXPECT_EQ(timings[1].step.backend, GpuContext().name());
  EXPECT_GT(timings[1].duration.count(), 0);
}

TEST(Memory, IsCountedAndReturned) {
  DeviceRig rig;
  const auto context = ContextOn(MakeTestDevice(rig));
  auto network = Must(Network::Create(SmallNetwork(64), *context));
  EXPECT_GE(context->ReportDevice().weight_bytes, sizeof(float) * 2 * 64 * 64);
  EXPECT_GT(context->ReportDevice().working_bytes, 0);
  EXPECT_GT(context->ReportDevice().busy_time.count(), 0);
  network.reset();
  EXPECT_EQ(context->ReportDevice().weight_bytes, 0);
}

TEST(Memory, RunningOutRefusesTheModelOrTheRunAlone) {
  DeviceRig rig = {.largest_allocation = 1 << 20};
  const auto context = ContextOn(MakeTestDevice(rig));
  const absl::Status large =
      Network::Create(SmallNetwork(600), *context).status();
  EXPECT_TRUE(absl::IsResourceExhausted(large));
  EXPECT_THAT(MessageOf(large),
              HasSubstr(context->name() + " has no room for 3 MiB"));

  const auto network = Must(Network::Create(SmallNetwork(), *context));
  EXPECT_TRUE(absl::IsResourceExhausted(
      network->Run(Tensors{RandomTensor({100000, 8})}).status()));
  EXPECT_TRUE(network->Run(Tensors{RandomTensor({2, 8})}).ok());
}

TEST(Memory, OfTheHostIsInTheLedgerUntilItHasBeenIdle) {
  Ledger& ledger = Ledger::Get();
  for (const bool is_gpu : {true, false}) {
    ledger.Tend(WaitingLine::Time::max());
    DeviceRig rig = {.is_gpu = is_gpu};
    const auto context = ContextOn(MakeTestDevice(rig));
    const size_t weights_before = ledger.used(MemoryKind::kWeights);
    auto weights = Must(context->gpu()->Upload(Tensors{RandomTensor({1024})}));
    EXPECT_EQ(ledger.used(MemoryKind::kWeights) - weights_before,
              is_gpu ? 0 : 4096);

    auto lane = Must(context->gpu()->TakeLane(1 << 20, 1 << 10));
    const size_t on_host = (is_gpu ? 0 : 1 << 20) + (1 << 10);
    EXPECT_EQ(ledger.used(MemoryKind::kArenas), on_host);
    lane = nullptr;
    EXPECT_EQ(ledger.used(MemoryKind::kIdleArenas), on_host);
    ledger.Tend(WaitingLine::Time::max());
    EXPECT_EQ(ledger.used(MemoryKind::kIdleArenas), 0);
    EXPECT_EQ(context->ReportDevice().working_bytes, is_gpu ? 1 << 20 : 0);
  }
}

TEST(Memory, RunsThatFitOnlyAloneTakeTurnsAndGiveWayToWeights) {
  DeviceRig rig = {.memory_bytes = 3 << 20};
  const auto context = ContextOn(MakeTestDevice(rig));
  gpu::Gpu& gpu = *context->gpu();
  const auto take_turns = [&] {
    for (int turn = 0; turn < 50; ++turn) {
      const auto lane = gpu.TakeLane(2 << 20, 1);
      EXPECT_TRUE(lane.ok()) << lane.status();
      std::this_thread::yield();
    }
  };
  {
    const std::jthread other(take_turns);
    take_turns();
  }
  EXPECT_EQ(gpu.working_bytes(), 2 << 20);
  const auto weights = Must(gpu.Upload(Tensors{RandomTensor({1 << 19})}));
  EXPECT_THAT(
      MessageOf(gpu.TakeLane(2 << 20, 1).status()),
      HasSubstr(
          "no room for 2 MiB more: of its 3 MiB, weights take 2 and runs 0"));
}

TEST(Memory, WeightsThatCannotFitLeaveTheRunsTheirs) {
  DeviceRig rig = {.memory_bytes = 3 << 20};
  const auto context = ContextOn(MakeTestDevice(rig));
  gpu::Gpu& gpu = *context->gpu();
  const Tensors two_mebibytes = {RandomTensor({1 << 19})};
  const auto weights = Must(gpu.Upload(two_mebibytes));
  Must(gpu.TakeLane(1 << 19, 1));
  EXPECT_TRUE(absl::IsResourceExhausted(gpu.Upload(two_mebibytes).status()));
  EXPECT_EQ(gpu.working_bytes(), 1 << 19);
}

TEST(Memory, ThatTheTunerHoldsIsWaitedFor) {
  DeviceRig rig = {.has_routines = true};
  std::latch is_tuning(1);
  // The third refusal comes after the lanes were emptied in vain.
  std::latch refusals(3);
  std::atomic<bool> is_first = true;
  rig.tune = [&] {
    if (!is_first.exchange(false)) return;
    rig.largest_allocation = 0;
    is_tuning.count_down();
    refusals.wait();
    rig.largest_allocation = SIZE_MAX;
  };
  rig.on_refusal = [&] {
    if (!refusals.try_wait()) refusals.count_down();
  };
  const auto gpu = Must(gpu::Gpu::Create("rigged", MakeTestDevice(rig),
                                         {.tunes_when_idle = true}));
  Must(gpu->routines().For(gpu::ProductSpec()));
  is_tuning.wait();
  EXPECT_EQ(gpu->Upload(Tensors{RandomTensor({1024})}).status(),
            absl::OkStatus());
  while (!refusals.try_wait()) refusals.count_down();
}

TEST(Memory, ThatIsPinnedIsFreedWithoutHoldingUpRuns) {
  DeviceRig rig;
  const auto context = ContextOn(MakeTestDevice(rig));
  Must(context->gpu()->TakeLane(1, 1));
  std::future<std::chrono::steady_clock::duration> needs_the_lanes;
  rig.on_freeing_staging = [&] {
    needs_the_lanes = std::async(std::launch::async,
                                 [&] { return context->gpu()->busy_time(); });
    EXPECT_EQ(needs_the_lanes.wait_for(std::chrono::seconds(30)),
              std::future_status::ready);
  };
  Ledger::Get().Tend(WaitingLine::Time::max());
  EXPECT_TRUE(needs_the_lanes.valid());
  rig.on_freeing_staging = nullptr;
}

TEST(Audit, RefusesAModelAtLoadAndNamesTheFirstWrongStep) {
  DeviceRig rig = {.lost_kernel = "exp("};
  const auto context = ContextOn(MakeTestDevice(rig));
  const absl::Status status =
      Network::Create(SmallNetwork(), *context).status();
  EXPECT_TRUE(absl::IsDataLoss(status));
  EXPECT_THAT(
      MessageOf(status),
      HasSubstr("disagrees with the CPU, first in node \"middle\" (Softmax"));
}

TEST(Audit, WithNoWarmUpFailsEveryRun) {
  DeviceRig rig = {.lost_kernel = "exp("};
  const auto context = ContextOn(MakeTestDevice(rig));
  const auto network = Load(SmallNetwork(), *context);
  for (int run = 0; run < 6; ++run) {
    EXPECT_TRUE(
        absl::IsDataLoss(network->Run(Tensors{RandomTensor({2, 8})}).status()));
  }
}

TEST(Audit, RefusesARecordingThatDiffersFromItsSteps) {
  DeviceRig rig = {.records = true, .loses_recordings = true};
  const auto context = ContextOn(MakeTestDevice(rig));
  EXPECT_THAT(MessageOf(Network::Create(SmallNetwork(), *context).status()),
              HasSubstr("the steps, run together"));
}

TEST(Audit, RefusesF16WhereItOverflows) {
  const GraphPtr graph = MakeGraph({1, 8}, [](Builder& b, Value x) {
    const Value weights =
        b.Constant(Floats({8, 8}, std::vector<float>(64, 200)));
    x = Relu(b, Dense(b, x, weights));
    b.SetName("second");
    return Dense(b, x, weights);
  });
  const auto create = [&](Precision precision) {
    return Network::Create(graph, GpuContext(), {.precision = precision})
        .status();
  };
  EXPECT_THAT(MessageOf(create(Precision::kF16)),
              ContainsRegex("\"second\".*overflow f16"));
  EXPECT_TRUE(create(Precision::kBF16).ok());
}

TEST(Audit, LoadsAModelThatOverflowsOnlyOnValuesNearZero) {
  const GraphPtr graph = MakeGraph({1, 8}, [](Builder& b, Value x) {
    const Value weights =
        b.Constant(Floats({8, 8}, std::vector<float>(64, 10)));
    x = Relu(b, Dense(b, b.Div(b.ScalarLike(x, 1), x), weights));
    return Dense(b, x, weights);
  });
  const auto network = Must(
      Network::Create(graph, GpuContext(), {.precision = Precision::kF16}));
  const Tensors ones = {Floats({1, 8}, std::vector<float>(8, 1))};
  EXPECT_EQ(Must(network->Run(ones))[0].values<float>()[0], 6400);
}

TEST(KernelCache, KeepsKernelsOnDiskAndSurvivesDamage) {
  const std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) /
      ("kernels" + std::to_string(getpid()));
  DeviceRig rig;
  const auto device = MakeTestDevice(rig);
  const auto compilations_after_use = [&](const std::filesystem::path& at) {
    gpu::KernelCache cache(*device, at);
    const std::string source = "KERNEL run(BUFFER(p)) { ADDRESS(p)[0] = 1; }";
    EXPECT_EQ(Must(cache.FunctionFor(source)), Must(cache.FunctionFor(source)));
    return rig.compilations.load();
  };
  EXPECT_EQ(compilations_after_use(folder), 1);
  EXPECT_EQ(compilations_after_use(folder), 1);
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::string bytes = Must(ReadFile(file.path(), 1 << 26));
    bytes[bytes.size() / 2] ^= 1;
    ASSERT_TRUE(WriteFile(file.path(), bytes).ok());
  }
  EXPECT_EQ(compilations_after_use(folder), 2);
  EXPECT_EQ(compilations_after_use(folder), 2);
  // A folder that cannot be made.
  ASSERT_TRUE(WriteFile(folder / "file", "").ok());
  EXPECT_EQ(compilations_after_use(folder / "file/kernels"), 3);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace inferry::test
