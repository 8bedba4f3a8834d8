// What the scheduler takes in, on a clock that only runs make go.

#include <algorithm>
#include <chrono>
#include <deque>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/base/overload.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using absl::StatusCode;
using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr milliseconds kRowTime(10);

std::optional<Overload::Reason> RefusalOf(const Outcome& outcome) {
  if (outcome.finishes.empty()) return std::nullopt;
  const std::optional<Overload> overload = OverloadOf(outcome.finishes.front());
  return overload ? std::optional(overload->reason) : std::nullopt;
}

class AdmissionTest : public ::testing::Test {
 protected:
  AdmissionTest() {
    for (FakeEngine* each : {&engine, &other_engine}) {
      each->during_run = [this, each] {
        Pass(row_time * std::ssize(each->batches.back()));
      };
    }
    for (int i = 0; i < 3; ++i) {
      Submit(queue);
      Submit(other_queue);
      workers.StepUntilIdle();
    }
    outcomes.clear();
    engine.batches.clear();
  }

  virtual void Pass(Clock::duration time) { now += time; }

  Outcome& Submit(ModelQueue& to, Caller caller = {}, size_t rows = 1) {
    Outcome& outcome = outcomes.emplace_back(Outcome{Values(rows)});
    Job job = JobFor(SourceOfRows({RowsOf(Values(rows, 1))}), outcome);
    job.caller = std::move(caller);
    scheduler.Submit(to, std::move(job));
    return outcome;
  }

  Caller Within(Clock::duration time) const { return {.deadline = now + time}; }

  // Until one is refused. Returns how many were not.
  int Fill(ModelQueue& to, const Caller& caller) {
    int admitted = 0;
    while (Submit(to, caller).finishes.empty()) ++admitted;
    return admitted;
  }

  Clock::time_point now;
  Clock::duration row_time = kRowTime;
  FakeWorkers workers{1};
  FakeEngine engine;
  FakeEngine other_engine;
  Scheduler scheduler{
      workers,
      {.max_queue_time = seconds(1),
       .stall_time = seconds(30),
       .now = [this] { return now; },
       .thread_time = [this] { return now.time_since_epoch(); }}};
  ModelQueue& queue = AddQueue(scheduler, engine);
  ModelQueue& other_queue = AddQueue(scheduler, other_engine);
  std::deque<Outcome> outcomes;
};

TEST_F(AdmissionTest, AnIdleServerRefusesOnlyWhatNoRunHasManaged) {
  EXPECT_EQ(RefusalOf(Submit(queue, Within(milliseconds(9)))),
            Overload::kDeadline);
  EXPECT_EQ(workers.scheduled(), 0);
  const Outcome& tight = Submit(queue, Within(milliseconds(11)));
  workers.StepUntilIdle();
  EXPECT_THAT(tight.finishes, ElementsAre(absl::OkStatus()));
}

TEST_F(AdmissionTest, TheCostAtLoadCountsBeforeAnyRequest) {
  ModelQueue& fresh = AddQueue(scheduler, engine, milliseconds(100));
  EXPECT_EQ(RefusalOf(Submit(fresh, Within(milliseconds(20)))),
            Overload::kDeadline);
}

TEST_F(AdmissionTest, ForecastsASizeThatHasNeverRunByItsCostUnits) {
  Outcome& large = outcomes.emplace_back(Outcome{Values(100)});
  scheduler.Submit(queue,
                   JobFor(SourceOfRows({RowsOf(Values(100, 1), 100)}), large));
  // A row of 100 values will take a second, where one of 1 took 10 ms.
  EXPECT_EQ(RefusalOf(Submit(queue, Within(milliseconds(500)))),
            Overload::kDeadline);
  EXPECT_THAT(Submit(queue, Within(seconds(3))).finishes, IsEmpty());
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, AdmitsABurstAsFarAsItWillBeInTime) {
  const Caller caller = Within(milliseconds(300));
  EXPECT_THAT(Fill(queue, caller),
              testing::AllOf(testing::Ge(15), testing::Le(30)));
  const absl::Status refusal = outcomes.back().finishes.front();
  EXPECT_EQ(refusal.code(), StatusCode::kResourceExhausted);
  EXPECT_GE(OverloadOf(refusal).value_or(Overload()).retry_after, kRowTime);
  outcomes.pop_back();
  workers.StepUntilIdle();
  EXPECT_LE(now, caller.deadline);
  for (const Outcome& outcome : outcomes)
    EXPECT_THAT(outcome.finishes, ElementsAre(absl::OkStatus()));
}

TEST_F(AdmissionTest, WithNoDeadlineTheQueueTimeIsBounded) {
  EXPECT_THAT(Fill(queue, {}),
              testing::AllOf(testing::Ge(70), testing::Le(101)));
  EXPECT_EQ(RefusalOf(outcomes.back()), Overload::kQueueTime);
  EXPECT_THAT(Submit(queue, Within(seconds(60))).finishes, IsEmpty());
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, ScreensAsItWouldAdmit) {
  const Caller caller = Within(milliseconds(300));
  while (scheduler.Screen(queue, caller).ok())
    ASSERT_THAT(Submit(queue, caller).finishes, IsEmpty());
  EXPECT_EQ(RefusalOf(Submit(queue, caller)), Overload::kDeadline);
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, CountsWhatItHasLetThroughUntilItComesOrStalls) {
  const auto screen = [&] {
    return scheduler.Screen(queue, Within(milliseconds(300))).value_or(nullptr);
  };
  std::vector<std::shared_ptr<const Announcement>> being_read;
  while (being_read.emplace_back(screen())) ASSERT_LE(being_read.size(), 30);
  EXPECT_GE(being_read.size(), 15);
  being_read.front() = nullptr;
  EXPECT_NE(being_read.front() = screen(), nullptr);
  EXPECT_EQ(screen(), nullptr);
  now += seconds(2);
  EXPECT_NE(screen(), nullptr);
}

TEST_F(AdmissionTest, AnUrgentJobIsJudgedByWhatItCannotPass) {
  Caller caller = Within(milliseconds(300));
  Fill(queue, caller);
  caller.priority = 1;
  EXPECT_THAT(Submit(queue, caller).finishes, IsEmpty());
  EXPECT_EQ(scheduler.Screen(queue, caller).status(), absl::OkStatus());
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, ABacklogOfOneModelDoesNotShutOutAnother) {
  Submit(other_queue, Within(seconds(100)), 1000);
  EXPECT_THAT(Submit(queue).finishes, IsEmpty());
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, ALargeJobCountsOneBatchAgainstThoseBehindIt) {
  Submit(queue, {}, 1000);
  const Outcome& small = Submit(queue);
  workers.StepUntilIdle();
  EXPECT_THAT(small.finishes, ElementsAre(absl::OkStatus()));
}

TEST_F(AdmissionTest, KeepsABatchSmallEnoughForItsFirstDeadline) {
  Scheduler fixed(workers, {.fixed_rows = 32, .now = [this] { return now; }});
  ModelQueue& to = AddQueue(fixed, engine, kRowTime);
  const Caller hurried = Within(milliseconds(50));
  for (int i = 0; i < 20; ++i) {
    Job job = JobFor(SourceOfRows({RowsOf({1})}),
                     outcomes.emplace_back(Outcome{Values(1)}));
    if (i == 0) job.caller = hurried;
    fixed.Submit(to, std::move(job));
  }
  workers.Step();
  EXPECT_LE(now, hurried.deadline);
  EXPECT_THAT(engine.batches, ElementsAre(SizeIs(testing::Gt(1))));
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, DropsAJobThatCanNoLongerBeInTime) {
  const Outcome& outcome = Submit(queue, Within(milliseconds(50)));
  now += milliseconds(45);
  workers.StepUntilIdle();
  EXPECT_EQ(outcome.finishes.at(0).code(), StatusCode::kDeadlineExceeded);
  EXPECT_THAT(engine.batches, IsEmpty());
}

TEST_F(AdmissionTest, ASlowSpellDoesNotRefuseForEver) {
  row_time = seconds(2);
  Submit(queue);
  workers.StepUntilIdle();
  row_time = kRowTime;
  Submit(other_queue);  // So that the server is not idle.
  EXPECT_EQ(RefusalOf(Submit(queue, Within(milliseconds(100)))),
            Overload::kDeadline);
  workers.StepUntilIdle();
  now += seconds(11);
  Submit(other_queue);
  EXPECT_THAT(Submit(queue, Within(milliseconds(100))).finishes, IsEmpty());
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, AbandonedRunsDoNotMakeAModelLookSlow) {
  ModelQueue& fresh = AddQueue(scheduler, engine);
  bool cancelled = false;
  engine.during_run = [&] {
    now += seconds(60);
    cancelled = true;
  };
  for (ModelQueue* each : {&fresh, &fresh, &fresh, &queue, &queue}) {
    cancelled = false;
    Submit(*each, {.cancelled = [&] { return cancelled; }});
    workers.StepUntilIdle();
  }
  engine.during_run = nullptr;
  EXPECT_THAT(Submit(fresh, Within(milliseconds(200))).finishes, IsEmpty());
  EXPECT_THAT(Submit(queue, Within(milliseconds(200))).finishes, IsEmpty());
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, ALaterStepFindsTheServerAsIdleAsItsFirstDid) {
  Job first = JobFor(SourceOfRows({RowsOf({1})}),
                     outcomes.emplace_back(Outcome{Values(1)}));
  first.finish = [&](const absl::Status& /*status*/) {
    Submit(queue, {.deadline = now + milliseconds(11), .is_later_step = true});
  };
  scheduler.Submit(other_queue, std::move(first));
  workers.StepUntilIdle();
  EXPECT_THAT(outcomes.back().finishes, ElementsAre(absl::OkStatus()));
}

TEST_F(AdmissionTest, TellsAStreamToSlowDownInsteadOfRefusingIt) {
  std::vector<bool> told;
  const Caller stream = {
      .pace = [&](bool crowded) { told.push_back(crowded); }};
  Submit(queue, stream);
  Fill(queue, {});
  EXPECT_THAT(Submit(queue, stream).finishes, IsEmpty());
  EXPECT_THAT(told, ElementsAre(false, true));
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, ASweepEndsWhatWaitsBehindAStuckWorker) {
  bool cancelled = false;
  Submit(queue);
  Submit(queue, Within(seconds(2)));
  Submit(queue, {.cancelled = [&] { return cancelled; }});
  const Outcome& patient = Submit(queue, Within(seconds(100)));
  cancelled = true;
  scheduler.Sweep();
  EXPECT_EQ(outcomes[2].finishes.at(0).code(), StatusCode::kCancelled);
  now += seconds(3);
  scheduler.Sweep();
  EXPECT_EQ(RefusalOf(outcomes[0]), Overload::kQueueTime);
  EXPECT_EQ(outcomes[1].finishes.at(0).code(), StatusCode::kDeadlineExceeded);
  EXPECT_THAT(patient.finishes, IsEmpty());
  scheduler.Abandon();
  EXPECT_THAT(patient.finishes, ElementsAre(ShuttingDown()));
  workers.StepUntilIdle();
}

TEST_F(AdmissionTest, IsStalledOnlyWhileWorkIsOfferedAndNothingMoves) {
  now += seconds(100);
  EXPECT_FALSE(scheduler.IsStalled());
  std::vector<bool> stalled;
  engine.during_run = [&] {
    now += seconds(31);
    stalled.push_back(scheduler.IsStalled());  // A long run, but nobody waits.
    Submit(other_queue);
    stalled.push_back(scheduler.IsStalled());
  };
  Submit(queue);
  EXPECT_FALSE(scheduler.IsStalled());
  workers.Step();
  EXPECT_THAT(stalled, ElementsAre(false, true));
  EXPECT_FALSE(scheduler.IsStalled());
  workers.StepUntilIdle();
}

// Requests arrive at random, also during runs, whose time varies by half.
class OverloadTest : public AdmissionTest,
                     public ::testing::WithParamInterface<int> {
 protected:
  static constexpr milliseconds kDeadline{200};

  void Pass(Clock::duration time) override {
    const Clock::time_point end =
        now + DurationOf(Seconds(time) *
                         std::uniform_real_distribution<>(0.75, 1.25)(random));
    while (next_arrival < std::min(end, last_arrival)) Arrive();
    now = end;
  }

  void Arrive() {
    now = next_arrival;
    next_arrival += DurationOf(std::exponential_distribution<>(
        GetParam() / Seconds(kRowTime))(random));
    Outcome& outcome = outcomes.emplace_back(Outcome{Values(1)});
    Job job = JobFor(SourceOfRows({RowsOf({1})}), outcome);
    job.caller = Within(kDeadline);
    job.finish = [this, deadline = job.caller.deadline](const auto& status) {
      admitted += OverloadOf(status) ? 0 : 1;
      on_time += status.ok() && now <= deadline ? 1 : 0;
    };
    scheduler.Submit(random() % 2 == 0 ? queue : other_queue, std::move(job));
  }

  std::mt19937 random = std::mt19937(GetParam());
  Clock::time_point next_arrival = now;
  Clock::time_point last_arrival = now + seconds(20);
  int admitted = 0;
  int on_time = 0;
};

TEST_P(OverloadTest, KeepsItsCapacityAndItsPromises) {
  while (next_arrival < last_arrival) {
    Arrive();
    workers.StepUntilIdle();
  }
  EXPECT_GE(on_time, 0.95 * (seconds(20) / kRowTime));
  EXPECT_GE(on_time, 0.99 * admitted);
}

INSTANTIATE_TEST_SUITE_P(TimesCapacity, OverloadTest,
                         ::testing::Values(2, 3, 10));

}  // namespace
}  // namespace inferry
