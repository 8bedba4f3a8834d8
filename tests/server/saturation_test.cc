// The number that an autoscaler follows, and the scheduler's part in it.

#include "server/metrics/saturation.h"

#include <chrono>
#include <deque>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;

class SaturationTest : public ::testing::Test {
 protected:
  SaturationTest() { saturation.Add(totals); }

  // `each` is what every one of these seconds adds.
  double After(int count, const LoadTotals& each) {
    totals.busy.resize(each.busy.size());
    for (int second = 0; second < count; ++second) {
      totals.time += seconds(1);
      for (size_t i = 0; i < each.busy.size(); ++i)
        totals.busy[i] += each.busy[i];
      totals.answered += each.answered;
      totals.refused_for_deadline += each.refused_for_deadline;
      totals.refused_otherwise += each.refused_otherwise;
      saturation.Add(totals);
    }
    return saturation.Read();
  }

  // What loading the models took must not count.
  LoadTotals totals{.busy = {seconds(100)}};
  Saturation saturation;
};

TEST_F(SaturationTest, StartsAtZero) {
  EXPECT_EQ(Saturation().Read(), 0);
  EXPECT_EQ(saturation.Read(), 0);
  EXPECT_EQ(After(1, {.busy = {seconds(0)}}), 0);
}

TEST_F(SaturationTest, FollowsTheBusiestResource) {
  EXPECT_DOUBLE_EQ(After(2, {.busy = {milliseconds(300)}, .answered = 9}), 0.3);
  // A device that came later.
  EXPECT_DOUBLE_EQ(After(2, {.busy = {milliseconds(300), seconds(1)}}), 0.5);
}

TEST_F(SaturationTest, ForgetsWhatIsOlderThanItsWindow) {
  EXPECT_DOUBLE_EQ(After(60, {.busy = {seconds(1)}}), 1);
  EXPECT_DOUBLE_EQ(After(12, {.busy = {seconds(0)}}), 0.2);
  EXPECT_EQ(After(3, {.busy = {seconds(0)}}), 0);
}

TEST_F(SaturationTest, PassesOneOnlyByRefusals) {
  EXPECT_DOUBLE_EQ(After(15, {.busy = {seconds(3)}, .answered = 10}), 1);
  EXPECT_DOUBLE_EQ(
      After(15,
            {.busy = {seconds(1)}, .answered = 10, .refused_for_deadline = 10}),
      1.5);
  EXPECT_DOUBLE_EQ(
      After(15,
            {.busy = {seconds(1)}, .answered = 10, .refused_otherwise = 90}),
      1.9);
}

TEST_F(SaturationTest, AnIdleServerCountsItsLimitsButNotHopelessDeadlines) {
  EXPECT_DOUBLE_EQ(After(15, {.busy = {seconds(0)}, .refused_otherwise = 5}),
                   1);
  EXPECT_EQ(After(15, {.busy = {seconds(0)}, .refused_for_deadline = 5}), 0);
}

TEST_F(SaturationTest, CountsDeadlinesInFullFromHalfBusy) {
  LoadTotals each{.answered = 5, .refused_for_deadline = 5};
  each.busy = {milliseconds(250)};
  EXPECT_DOUBLE_EQ(After(15, each), 0.5);
  each.busy = {milliseconds(500)};
  EXPECT_DOUBLE_EQ(After(15, each), 1);
}

TEST(BusyTimes, AreEachExecutorsShareOfItsWorkersAlsoInsideARun) {
  Clock::time_point now;
  FakeWorkers host(4);
  FakeWorkers device(2);
  FakeEngine engine;
  Scheduler scheduler(host, {.now = [&] { return now; }});
  ModelQueue& on_host = AddQueue(scheduler, engine);
  ModelQueue& on_device =
      scheduler.AddQueue({{scheduler.AddDevice(device), engine}});
  std::deque<Outcome> outcomes;
  const auto submit = [&](ModelQueue& queue) {
    scheduler.Submit(queue, JobFor(SourceOfRows({RowsOf({1})}),
                                   outcomes.emplace_back(Outcome{Values(1)})));
  };

  now += seconds(100);
  submit(on_device);
  engine.during_run = [&] {
    now += seconds(8);
    EXPECT_THAT(scheduler.BusyTimes(), ElementsAre(seconds(0), seconds(4)));
  };
  device.StepUntilIdle();

  now += seconds(100);
  submit(on_host);
  engine.during_run = [&] { now += seconds(8); };
  host.StepUntilIdle();
  now += seconds(100);
  EXPECT_THAT(scheduler.BusyTimes(), ElementsAre(seconds(2), seconds(4)));
}

}  // namespace
}  // namespace inferry
