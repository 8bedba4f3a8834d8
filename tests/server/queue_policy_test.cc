// Priorities, timeouts, and waiting for rows.

#include "server/scheduling/queue_policy.h"

#include <chrono>
#include <deque>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using std::chrono::microseconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class QueuePolicyTest : public ::testing::Test {
 protected:
  void Use(const QueuePolicy& policy) {
    queue = &scheduler.AddQueue({{scheduler.host(), engine}}, policy);
  }

  const Outcome& Submit(int64_t value, const Caller& caller = {}) {
    Outcome& outcome = outcomes.emplace_back(Outcome{Values(1)});
    Job job = JobFor(SourceOfRows({RowsOf({value})}), outcome);
    job.caller = caller;
    scheduler.Submit(*queue, std::move(job));
    return outcome;
  }

  Values OrderOfRuns() {
    workers.StepUntilIdle();
    Values order;
    for (const Values& batch : engine.batches)
      order.insert(order.end(), batch.begin(), batch.end());
    return order;
  }

  Clock::time_point now;
  std::vector<Clock::time_point> wakes;
  FakeWorkers workers{2};
  FakeEngine engine;
  Scheduler scheduler{
      workers,
      {.now = [this] { return now; },
       .wake_at = [this](Clock::time_point time) { wakes.push_back(time); }}};
  ModelQueue* queue = nullptr;
  std::deque<Outcome> outcomes;
};

TEST_F(QueuePolicyTest, UrgentJobsGoFirstAndEqualsInOrder) {
  Use({.max_rows = 1, .priorities = 3, .default_priority = 2});
  Submit(1, {.priority = 3});
  Submit(2);
  Submit(3, {.priority = 1});
  Submit(4, {.priority = 99});
  Submit(5, {.priority = 1});
  EXPECT_THAT(OrderOfRuns(), ElementsAre(3, 5, 2, 4, 1));
}

TEST_F(QueuePolicyTest, AJobPastItsTimeoutIsRejected) {
  Use({.default_policy = {.timeout_microseconds = 100}});
  const Outcome& shorter = Submit(1, {.timeout_microseconds = 10});
  Submit(2);
  now += microseconds(60);
  const Outcome& longer = Submit(3, {.timeout_microseconds = UINT64_MAX});
  EXPECT_THAT(OrderOfRuns(), ElementsAre(2, 3));
  EXPECT_TRUE(absl::IsUnavailable(shorter.finishes.at(0)));
  EXPECT_TRUE(longer.finishes.at(0).ok());
}

TEST_F(QueuePolicyTest, OrGoesBehindTheOthersOfItsPriority) {
  Use({.max_rows = 1,
       .priorities = 2,
       .default_priority = 1,
       .default_policy = {.timeout_microseconds = 100,
                          .takes_shorter_timeouts = false,
                          .defers = true}});
  Submit(1);
  now += microseconds(70);
  Submit(2, {.timeout_microseconds = 1});
  Submit(3, {.priority = 2});
  now += microseconds(70);
  EXPECT_THAT(OrderOfRuns(), ElementsAre(2, 1, 3));
}

TEST_F(QueuePolicyTest, EachPriorityHasItsOwnSize) {
  Use({.priorities = 2,
       .default_priority = 2,
       .policy_by_priority = {{2, {.max_jobs = 1}}}});
  Submit(1);
  EXPECT_TRUE(absl::IsResourceExhausted(Submit(2).finishes.at(0)));
  Submit(3, {.priority = 1});
  EXPECT_THAT(OrderOfRuns(), ElementsAre(3, 1));
}

TEST_F(QueuePolicyTest, RowsWaitForAPreferredSizeUntilTheDelayIsOver) {
  Use({.max_rows = 8,
       .preferred_rows = {2, 4},
       .max_delay = microseconds(100)});
  Submit(1);
  EXPECT_THAT(OrderOfRuns(), IsEmpty());
  now += microseconds(50);
  for (const int value : {2, 3, 4, 5}) Submit(value);
  EXPECT_THAT(OrderOfRuns(), ElementsAre(1, 2, 3, 4));
  now = wakes.back();  // For the first row, which has run since.
  scheduler.Wake();
  EXPECT_EQ(wakes.back(), now + microseconds(50));
  now = wakes.back();
  scheduler.Wake();
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{1, 2, 3, 4}, Values{5}));
}

TEST_F(QueuePolicyTest, ATrivialJobsCallerNeverRunsTheRowsThatHaveGathered) {
  Use({.max_rows = 8, .max_delay = microseconds(100)});
  Submit(1);
  now += microseconds(200);  // They are due, and the alarm is late.
  FakeEngine tiny;
  queue = &AddQueue(scheduler, tiny, microseconds(20));
  Submit(2);
  EXPECT_THAT(engine.batches, IsEmpty());
  EXPECT_THAT(OrderOfRuns(), ElementsAre(1));
  EXPECT_THAT(tiny.batches, ElementsAre(Values{2}));
}

TEST_F(QueuePolicyTest, NoMoreBatchesRunAtOnceThanThereAreInstances) {
  Use({.max_rows = 1, .max_running_batches = 1});
  engine.during_run = [&] {
    if (engine.batches.size() > 1) return;
    Submit(2);
    EXPECT_EQ(workers.scheduled(), 0);
  };
  Submit(1);
  EXPECT_THAT(OrderOfRuns(), ElementsAre(1, 2));
}

TEST_F(QueuePolicyTest, AFloodedModelTakesTurnsWithAnother) {
  Use({.max_rows = 1});
  for (int i = 0; i < 1000; ++i) Submit(1, {.priority = 1});
  Use({});
  Submit(2);
  EXPECT_EQ(OrderOfRuns().at(1), 2);
}

TEST_F(QueuePolicyTest, ARemovedQueueLeavesTheOthersServed) {
  Use({});
  Submit(1);
  workers.StepUntilIdle();
  scheduler.RemoveQueue(*queue);
  Use({});
  Submit(2);
  EXPECT_THAT(OrderOfRuns(), ElementsAre(1, 2));
}

}  // namespace
}  // namespace inferry
