// A model on the CPU and on a device.

#include <chrono>
#include <deque>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/scheduling/finish_times.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::SizeIs;

class BrokenEngine : public FakeEngine {
 public:
  absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& run) override {
    if (is_broken) return absl::InternalError("the device is lost");
    return FakeEngine::Run(run);
  }

  bool is_broken = false;
};

class TwoContextsTest : public ::testing::Test {
 protected:
  TwoContextsTest() {
    cpu.during_run = [this] { now += cpu_time; };
    gpu.during_run = [this] {
      if (while_gpu_runs) std::exchange(while_gpu_runs, nullptr)();
      now += gpu_time;
    };
  }

  void Submit(int count) {
    for (int i = 0; i < count; ++i) {
      scheduler.Submit(queue,
                       JobFor(SourceOfRows({RowsOf({1})}),
                              outcomes.emplace_back(Outcome{Values(1)})));
    }
  }

  void RunAll() {
    while (cpu_workers.scheduled() + gpu_workers.scheduled() > 0) {
      gpu_workers.StepUntilIdle();
      cpu_workers.StepUntilIdle();
    }
    for (const Outcome& outcome : outcomes)
      ASSERT_THAT(outcome.finishes, SizeIs(1));
  }

  void SendOneByOne(int count) {
    cpu.batches.clear();
    gpu.batches.clear();
    for (int i = 0; i < count; ++i) {
      Submit(1);
      RunAll();
    }
  }

  Clock::time_point now;
  Clock::duration cpu_time = milliseconds(50);
  Clock::duration gpu_time = milliseconds(10);
  std::function<void()> while_gpu_runs;
  FakeWorkers cpu_workers{1};
  FakeWorkers gpu_workers{1};
  FakeEngine cpu;
  BrokenEngine gpu;
  Scheduler scheduler{cpu_workers, {.now = [this] { return now; }}};
  ModelQueue& queue = scheduler.AddQueue(
      {{scheduler.AddDevice(gpu_workers), gpu}, {scheduler.host(), cpu}});
  std::deque<Outcome> outcomes;
};

TEST_F(TwoContextsTest, TimesEachAndThenTakesTheFaster) {
  SendOneByOne(20);
  EXPECT_THAT(cpu.batches, SizeIs(2));
  EXPECT_THAT(gpu.batches, SizeIs(18));
}

TEST_F(TwoContextsTest, TakesTheCpuForWhatItDoesSooner) {
  cpu_time = milliseconds(1);
  SendOneByOne(20);
  EXPECT_THAT(gpu.batches, SizeIs(2));
}

TEST_F(TwoContextsTest, WaitsForABusyDeviceThatWillStillFinishFirst) {
  SendOneByOne(4);
  while_gpu_runs = [this] {
    Submit(1);
    EXPECT_EQ(cpu_workers.scheduled(), 0);
  };
  SendOneByOne(1);
  EXPECT_THAT(gpu.batches, SizeIs(2));
}

TEST_F(TwoContextsTest, TheCpuHelpsWithALongQueue) {
  SendOneByOne(4);
  while_gpu_runs = [this] {
    Submit(8);
    ASSERT_EQ(cpu_workers.scheduled(), 1);
    cpu_workers.Step();
  };
  SendOneByOne(1);
  EXPECT_THAT(cpu.batches, SizeIs(1));
}

TEST_F(TwoContextsTest, GivesTheLoserAnotherTurnAfterAWhile) {
  SendOneByOne(10);
  cpu_time = milliseconds(1);
  for (int i = 0; i < 4; ++i) {
    now += seconds(10);
    SendOneByOne(1);
  }
  SendOneByOne(5);
  EXPECT_THAT(cpu.batches, SizeIs(5));
}

TEST_F(TwoContextsTest, ABrokenDeviceRests) {
  SendOneByOne(10);
  gpu.is_broken = true;
  SendOneByOne(10);
  EXPECT_THAT(cpu.batches, SizeIs(9));
  gpu.is_broken = false;
  now += seconds(5);
  SendOneByOne(3);
  EXPECT_THAT(gpu.batches, SizeIs(3));
}

TEST(DeviceBatchSize, IsOneOfAFew) {
  Values sizes;
  for (const int64_t rows : {1, 2, 3, 5, 7, 23, 24, 63, 1000})
    sizes.push_back(DeviceBatchSize(rows, {.rows_per_batch = 4}));
  EXPECT_THAT(sizes, ElementsAre(1, 2, 3, 4, 6, 16, 24, 48, 64));
  EXPECT_EQ(DeviceBatchSize(1000, {.rows_per_batch = 2}), 32);
  const RowGroup texts = {.rows_per_batch = 128, .is_packed = true};
  EXPECT_EQ(DeviceBatchSize(1000, texts), 1000);
  EXPECT_EQ(DeviceBatchSize(9000, texts), 2048);
}

TEST(RunTimes, BoundASizeThatWasNotTimedByThoseThatWere) {
  RunTimes times;
  const Clock::time_point now;
  times.OnStart({}, now);
  for (int i = 0; i < 2; ++i) times.Record({}, 8, seconds(2));
  EXPECT_DOUBLE_EQ(times.Estimate({}, 1, now), 2);
  EXPECT_DOUBLE_EQ(times.Estimate({}, 32, now), 8);
  EXPECT_EQ(times.Estimate({.units = 2}, 1, now), 0);
}

}  // namespace
}  // namespace inferry
