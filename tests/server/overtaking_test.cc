// Short batches beside long ones, on a clock that only runs make go.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "server/base/overload.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class OvertakingTest : public ::testing::Test {
 protected:
  OvertakingTest() {
    quick.during_run = [this] {
      now += milliseconds(10) * std::ssize(quick.batches.back());
    };
  }

  const Outcome& Submit(ModelQueue& to, Caller caller = {}, size_t rows = 1) {
    Outcome& outcome = outcomes.emplace_back(Outcome{Values(rows)});
    Job job = JobFor(SourceOfRows({RowsOf(Values(rows, 1))}), outcome);
    job.caller = std::move(caller);
    scheduler.Submit(to, std::move(job));
    return outcome;
  }

  // Calls `meanwhile` while the one worker runs a job of `queue`.
  void During(ModelQueue& queue, std::function<void()> meanwhile) {
    slow.during_run = [&] {
      if (meanwhile) std::exchange(meanwhile, nullptr)();
      spares.StepUntilIdle();
    };
    const Outcome& outcome = Submit(queue);
    workers.StepUntilIdle();
    EXPECT_THAT(outcome.finishes, ElementsAre(absl::OkStatus()));
    EXPECT_FALSE(meanwhile);
  }

  Clock::time_point now;
  FakeWorkers workers{1};
  FakeWorkers spares{2};
  FakeEngine slow;
  FakeEngine quick;
  Scheduler scheduler{
      workers,
      {.spares = &spares,
       .now = [this] { return now; },
       .thread_time = [this] { return now.time_since_epoch(); }}};
  ModelQueue& slow_queue = AddQueue(scheduler, slow, seconds(2));
  ModelQueue& quick_queue = AddQueue(scheduler, quick, milliseconds(10));
  std::deque<Outcome> outcomes;
};

TEST_F(OvertakingTest, AShortJobDoesNotWaitForAWorkerThatHelpsALongRun) {
  FakeWorkers pair(2);
  std::vector<Clock::time_point> wakes;
  Scheduler wide(
      pair,
      {.spares = &spares,
       .now = [this] { return now; },
       .wake_at = [&](Clock::time_point time) { wakes.push_back(time); }});
  ModelQueue& long_runs = AddQueue(wide, slow, seconds(2));
  ModelQueue& short_runs = AddQueue(wide, quick, milliseconds(10));
  Outcome long_outcome = {Values(1)};
  Outcome short_outcome = {Values(1)};
  slow.during_run = [&] {
    wide.Submit(short_runs, JobFor(SourceOfRows({RowsOf({1})}), short_outcome));
    ASSERT_THAT(wakes, ElementsAre(now + milliseconds(5)));
    now = wakes.back();
    wide.Wake();
    spares.StepUntilIdle();
    EXPECT_THAT(short_outcome.finishes, ElementsAre(absl::OkStatus()));
  };
  wide.Submit(long_runs, JobFor(SourceOfRows({RowsOf({1})}), long_outcome));
  pair.StepUntilIdle();
  EXPECT_THAT(long_outcome.finishes, ElementsAre(absl::OkStatus()));
}

TEST_F(OvertakingTest, AShortJobIsAdmittedAndAnsweredDuringALongRun) {
  During(slow_queue, [&] {
    Submit(slow_queue);
    const Outcome& outcome =
        Submit(quick_queue, {.deadline = now + milliseconds(100)});
    spares.StepUntilIdle();
    EXPECT_THAT(outcome.finishes, ElementsAre(absl::OkStatus()));
  });
}

TEST_F(OvertakingTest, AJobOfLikeLengthWaitsItsTurn) {
  ModelQueue& medium = AddQueue(scheduler, quick, seconds(1));
  During(slow_queue, [&] {
    Submit(slow_queue);
    Submit(medium);
    EXPECT_EQ(spares.scheduled(), 0);
    EXPECT_TRUE(OverloadOf(
        Submit(medium, {.deadline = now + seconds(2)}).finishes.at(0)));
  });
}

TEST_F(OvertakingTest, ARunThatProvesLongGivesWayToo) {
  ModelQueue& loop = AddQueue(scheduler, slow, milliseconds(10));
  During(loop, [&] {
    const Outcome& outcome = Submit(quick_queue);
    EXPECT_EQ(spares.scheduled(), 0);
    now += milliseconds(50);
    EXPECT_EQ(Checkpoint(), absl::OkStatus());
    spares.StepUntilIdle();
    EXPECT_THAT(outcome.finishes, ElementsAre(absl::OkStatus()));
  });
}

TEST_F(OvertakingTest, AFloodOfShortJobsLeavesTheLongRunHalfOfItsTime) {
  During(slow_queue, [&] {
    Submit(quick_queue, {}, 1000);
    const Clock::time_point start = now;
    for (int i = 0; i < 200; ++i) {
      spares.StepUntilIdle();
      now += milliseconds(10);
      EXPECT_EQ(Checkpoint(), absl::OkStatus());
    }
    spares.StepUntilIdle();
    // As long as it ran, and a quarter of that as a start.
    EXPECT_NEAR(Seconds(now - start - seconds(2)), 2.5, 0.02);
  });
}

TEST_F(OvertakingTest, TheTimeThatARunWasHeldIsNotItsCost) {
  for (int i = 0; i < 3; ++i) {
    During(slow_queue, [&] {
      now += seconds(2);
      Submit(quick_queue, {}, 150);
    });
  }
  slow.during_run = nullptr;
  EXPECT_THAT(
      Submit(slow_queue, {.deadline = now + milliseconds(2100)}).finishes,
      IsEmpty());
  workers.StepUntilIdle();
}

TEST_F(OvertakingTest, ALongRunGoesOnWhenItsOvertakerOverstays) {
  During(slow_queue, [&] {
    RunControl& held = *RunScope::Current();
    quick.during_run = [&] {
      now += seconds(1);
      EXPECT_EQ(held.Checkpoint(), absl::OkStatus());  // Else it never returns.
    };
    Submit(quick_queue);
    spares.StepUntilIdle();
    EXPECT_THAT(quick.batches, Each(SizeIs(1)));
    EXPECT_THAT(quick.batches, SizeIs(1));
  });
}

}  // namespace
}  // namespace inferry::test
