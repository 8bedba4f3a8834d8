#include "server/scheduling/scheduler.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <stdexcept>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using absl::StatusCode;
using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

MATCHER_P(Answered, values, "") {
  return arg.finishes == std::vector{absl::OkStatus()} && arg.values == values;
}

MATCHER_P(FailedWith, code, "") {
  return arg.finishes.size() == 1 && arg.finishes[0].code() == code;
}

Values Sequence(int64_t count, int64_t step = 1) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i * step;
  return values;
}

// Rows that are made only when their batch runs, like pictures. The value 13 is
// corrupt. Values share a batch only with others of as many digits.
class LazyRows : public RowSource {
 public:
  explicit LazyRows(Values values) : values_(std::move(values)) {}

  std::vector<RowGroup> Groups() const override {
    std::vector<RowGroup> groups;
    for (const int64_t value : values_) {
      const BatchKey key = {.units = std::ssize(std::to_string(value))};
      if (groups.empty() || groups.back().key != key) {
        groups.push_back({key, 0, 4});
      }
      ++groups.back().rows;
    }
    return groups;
  }
  size_t ByteSize() const override { return 0; }
  std::optional<std::vector<Tensor>> Borrow(RowRange /*rows*/) const override {
    return std::nullopt;
  }
  absl::StatusOr<std::vector<Tensor>> Allocate(int64_t /*row*/,
                                               int64_t count) const override {
    return std::vector{RowsOf(Values(count))};
  }
  absl::Status Fill(int64_t row, int64_t at,
                    std::span<Tensor> batch) const override {
    if (values_[row] == 13) return absl::DataLossError("corrupt");
    batch[0].mutable_values<int64_t>()[at] = values_[row];
    return absl::OkStatus();
  }

 private:
  Values values_;
};

class SchedulerTest : public ::testing::Test {
 protected:
  static constexpr size_t kMaxWaiting = 40;
  static constexpr int64_t kMaxValuesPerModel = 200;

  explicit SchedulerTest(int workers = 1) : workers(workers) {}

  Outcome& Submit(ModelQueue& to, std::unique_ptr<RowSource> source,
                  size_t values, Caller caller = {}) {
    Outcome& outcome = outcomes.emplace_back(Outcome{Values(values)});
    Job job = JobFor(std::move(source), outcome);
    job.caller = std::move(caller);
    scheduler.Submit(to, std::move(job));
    return outcome;
  }
  Outcome& Submit(const Values& values, Caller caller = {}) {
    return Submit(queue, SourceOfRows({RowsOf(values)}), values.size(),
                  std::move(caller));
  }
  Outcome& SubmitToOther(const Values& values) {
    return Submit(other_queue, SourceOfRows({RowsOf(values)}), values.size());
  }
  Outcome& SubmitLazy(const Values& values) {
    return Submit(queue, std::make_unique<LazyRows>(values), values.size());
  }

  Clock::time_point now;
  Clock::duration thread_time = {};
  FakeWorkers workers;
  FakeEngine engine;
  FakeEngine other_engine;
  Scheduler scheduler{
      workers,
      {.max_waiting_jobs = kMaxWaiting,
       .max_bytes_per_model = kMaxValuesPerModel * sizeof(int64_t),
       .untimed_rows = 32,
       .now = [this] { return now; },
       .thread_time = [this] { return thread_time; }}};
  ModelQueue& queue = AddQueue(scheduler, engine);
  ModelQueue& other_queue = AddQueue(scheduler, other_engine);
  std::deque<Outcome> outcomes;
};

class TwoWorkerTest : public SchedulerTest {
 protected:
  TwoWorkerTest() : SchedulerTest(2) {}
};

TEST_F(SchedulerTest, StartsALoneJobAtOnceWithoutCopyingIt) {
  const Tensor input = RowsOf({7});
  const Outcome& outcome = Submit(queue, SourceOfRows({input}), 1);
  ASSERT_EQ(workers.scheduled(), 1);
  workers.Step();
  EXPECT_THAT(outcome, Answered(Values{70}));
  EXPECT_EQ(engine.last_input, input.bytes());
  EXPECT_EQ(workers.scheduled(), 0);
}

TEST_F(SchedulerTest, MergesWhatArrivesWhileItIsBusy) {
  Submit({1});
  engine.during_run = [this] {
    if (outcomes.size() > 1) return;
    Submit({2, 3});
    Submit({4});
  };
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{1}, Values{2, 3, 4}));
  EXPECT_THAT(outcomes,
              ElementsAre(Answered(Values{10}), Answered(Values{20, 30}),
                          Answered(Values{40})));
}

TEST_F(SchedulerTest, MergesOnlyEqualShapes) {
  Submit({1});
  const Outcome& wide = Submit(queue, SourceOfRows({RowsOf({2, 3}, 2)}), 2);
  Submit({4});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{1, 4}, Values{2, 3}));
  EXPECT_THAT(wide, Answered(Values{20, 30}));
}

TEST_F(SchedulerTest, SplitsALargeJobAndLetsOthersPass) {
  const Outcome& large = Submit(Sequence(70));
  const Outcome& small = Submit({99});
  workers.Step();
  workers.Step();
  EXPECT_THAT(small, Answered(Values{990}));
  EXPECT_THAT(large.finishes, IsEmpty());
  workers.StepUntilIdle();
  EXPECT_THAT(large, Answered(Sequence(70, 10)));
  EXPECT_THAT(engine.batches, ElementsAre(SizeIs(32), SizeIs(32), SizeIs(7)));
  EXPECT_THAT(engine.waits, SizeIs(2));
}

TEST_F(SchedulerTest, RunsEachGroupOfAJobWithItsOwnKind) {
  const Outcome& mixed = SubmitLazy({1, 2, 30, 4});
  const Outcome& mate = SubmitLazy({5});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches,
              ElementsAre(Values{1, 2, 5}, Values{30}, Values{4}));
  EXPECT_THAT(mixed, Answered(Values{10, 20, 300, 40}));
  EXPECT_THAT(mate, Answered(Values{50}));
}

TEST_F(SchedulerTest, TakesModelsInTurn) {
  Submit(Sequence(100));
  const Outcome& other = SubmitToOther({1});
  workers.Step();
  workers.Step();
  EXPECT_THAT(other, Answered(Values{10}));
  EXPECT_THAT(engine.batches, SizeIs(1));
}

TEST_F(TwoWorkerTest, RunsUnsharedJobsSideBySide) {
  for (int64_t i = 1; i <= 3; ++i) {
    Submit(queue, SourceOfRuns({{RowsOf({i})}}), 1);
  }
  EXPECT_EQ(workers.scheduled(), 2);
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{1}, Values{2}, Values{3}));
}

TEST_F(TwoWorkerTest, SpreadsALargeJobOverWorkers) {
  const Outcome& large = Submit(Sequence(64));
  engine.during_run = [&] {
    if (engine.batches.size() > 1) return;
    workers.Step();  // The second half overtakes the first.
    EXPECT_THAT(engine.batches, SizeIs(2));
    EXPECT_THAT(large.finishes, IsEmpty());
  };
  workers.StepUntilIdle();
  EXPECT_THAT(large, Answered(Sequence(64, 10)));
}

TEST_F(TwoWorkerTest, SharesWaitingJobsAmongWorkers) {
  for (int64_t i = 1; i <= 6; ++i) Submit({i});
  engine.during_run = [this] {
    if (engine.batches.size() == 1) workers.Step();
  };
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{1, 2, 3}, Values{4, 5, 6}));
}

TEST_F(TwoWorkerTest, KeepsALoneJobInOneRun) {
  Submit(Sequence(6));
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(SizeIs(6)));
}

TEST_F(TwoWorkerTest, LearnsNothingFromRunsThatIdleWorkersMayJoin) {
  engine.during_run = [this] { thread_time += milliseconds(1); };
  for (int i = 0; i < 10; ++i) {
    Submit({1});
    workers.StepUntilIdle();
  }
  Submit(Sequence(32));
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches.back(), SizeIs(32));
}

TEST_F(SchedulerTest, SettlesOnTheBatchSizeThatRunsCheapest) {
  // A row costs 16 / n + n, which is least at 4.
  engine.during_run = [this] {
    const int64_t rows = std::ssize(engine.batches.back());
    thread_time += milliseconds(16 + rows * rows);
  };
  for (int round = 0; round < 4; ++round) {
    engine.batches.clear();
    const Outcome& outcome = Submit(Sequence(192));
    workers.StepUntilIdle();
    EXPECT_THAT(outcome, Answered(Sequence(192, 10)));
  }
  EXPECT_GE(std::ranges::count(engine.batches, 4, &Values::size), 40);
}

TEST_F(TwoWorkerTest, NarrowsALoneRunThatMoreThreadsSlowDown) {
  engine.during_run = [this] { now += milliseconds(engine.widths.back()); };
  for (int round = 0; round < 300; ++round) {
    Submit(Values{round});
    workers.StepUntilIdle();
  }
  EXPECT_EQ(engine.widths.front(), 2);
  EXPECT_EQ(engine.widths.back(), 1);
}

TEST_F(SchedulerTest, StartsACostlyModelWithSmallBatches) {
  Submit(AddQueue(scheduler, engine, milliseconds(200)),
         SourceOfRows({RowsOf(Sequence(6))}), 6);
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(SizeIs(2), SizeIs(2), SizeIs(2)));
}

TEST_F(SchedulerTest, BoundsABatchOfANewSizeByItsCostUnits) {
  engine.during_run = [this] {
    now += milliseconds(engine.batches.back().size());
    thread_time = now.time_since_epoch();
  };
  for (int i = 0; i < 3; ++i) {
    Submit({1});
    workers.StepUntilIdle();
  }
  engine.batches.clear();
  // A value takes a millisecond, so 16 rows of 300 would take five seconds.
  const Values values = Sequence(16 * 300);
  const Outcome& outcome =
      Submit(queue, SourceOfRows({RowsOf(values, 300)}), values.size());
  workers.StepUntilIdle();
  EXPECT_THAT(outcome, Answered(Sequence(16 * 300, 10)));
  EXPECT_THAT(engine.batches.front(), SizeIs(300));
  EXPECT_THAT(engine.batches, Each(SizeIs(testing::Le(2 * 300))));
}

TEST_F(SchedulerTest, StopsARunOnceNobodyWantsIt) {
  bool cancelled = false;
  Submit({1}, {.cancelled = [&] { return cancelled; }});
  Submit({2}, {.deadline = now + seconds(1)});
  std::vector<bool> went_on;
  engine.during_run = [&] {
    cancelled = true;
    for (const milliseconds time : {milliseconds(10), milliseconds(1000)}) {
      now += time;
      went_on.push_back(Checkpoint().ok());
    }
  };
  workers.StepUntilIdle();
  EXPECT_THAT(went_on, ElementsAre(true, false));
  EXPECT_THAT(outcomes, ElementsAre(FailedWith(StatusCode::kCancelled),
                                    FailedWith(StatusCode::kDeadlineExceeded)));
}

TEST_F(SchedulerTest, ABatchGoesOnForThoseWhoStillWantIt) {
  bool cancelled = false;
  Submit({1}, {.cancelled = [&] { return cancelled; }});
  Submit({2});
  engine.during_run = [&] {
    cancelled = true;
    now += seconds(1);
  };
  workers.StepUntilIdle();
  EXPECT_THAT(outcomes, ElementsAre(FailedWith(StatusCode::kCancelled),
                                    Answered(Values{20})));
}

TEST_F(SchedulerTest, AbandoningStopsWhatRuns) {
  const Outcome& outcome = Submit({1});
  engine.during_run = [&] {
    scheduler.Abandon();
    EXPECT_FALSE(Checkpoint().ok());
  };
  workers.StepUntilIdle();
  EXPECT_THAT(outcome.finishes, ElementsAre(ShuttingDown()));
}

TEST_F(SchedulerTest, TakesLaterStepsUntilItAbandonsAll) {
  scheduler.Close();
  const Outcome& later = Submit({1}, {.is_later_step = true});
  workers.StepUntilIdle();
  EXPECT_THAT(later, Answered(Values{10}));
  scheduler.Abandon();
  EXPECT_THAT(Submit({1}, {.is_later_step = true}),
              FailedWith(StatusCode::kUnavailable));
}

TEST_F(TwoWorkerTest, RunsOnlyATrivialJobOfAnIdleServerOnTheCallersThread) {
  ModelQueue& tiny = AddQueue(scheduler, engine, microseconds(20));
  const auto answered_at_once = [&](std::unique_ptr<RowSource> source) {
    const bool answered = !Submit(tiny, std::move(source), 3).finishes.empty();
    workers.StepUntilIdle();
    return answered;
  };
  EXPECT_TRUE(answered_at_once(SourceOfRows({RowsOf({1, 2})})));
  EXPECT_THAT(outcomes.back(), Answered(Values{10, 20, 0}));
  EXPECT_FALSE(answered_at_once(SourceOfRows({RowsOf({1, 2, 3})})));
  EXPECT_FALSE(answered_at_once(std::make_unique<LazyRows>(Values{1})));
  SubmitToOther({1});
  EXPECT_FALSE(answered_at_once(SourceOfRows({RowsOf({1})})));
}

TEST_F(TwoWorkerTest, CallersRunTrivialJobsSideBySideWhileThereAreSeats) {
  ModelQueue& tiny = AddQueue(scheduler, engine, microseconds(20));
  std::vector<bool> answered_at_once;  // The innermost first.
  int left = 3;
  engine.during_run = [&] {
    if (left-- <= 0) return;
    const Outcome& outcome = Submit(tiny, SourceOfRows({RowsOf({1})}), 1);
    answered_at_once.push_back(!outcome.finishes.empty());
  };
  engine.during_run();
  EXPECT_THAT(answered_at_once, ElementsAre(false, true, true));
  workers.StepUntilIdle();
  EXPECT_THAT(outcomes, Each(Answered(Values{10})));
}

TEST_F(TwoWorkerTest, LeavesOneStepOfManyToTheWorkersHoweverTrivial) {
  ModelQueue& tiny = AddQueue(scheduler, engine, microseconds(20));
  for (const Caller& step :
       {Caller{.is_later_step = true}, Caller{.has_siblings = true}}) {
    const Outcome& outcome = Submit(tiny, SourceOfRows({RowsOf({1})}), 1, step);
    EXPECT_THAT(outcome.finishes, IsEmpty());
    workers.StepUntilIdle();
    EXPECT_THAT(outcome, Answered(Values{10}));
  }
}

TEST_F(TwoWorkerTest, NoCallerRunsATrivialJobBesideAWorkersBatch) {
  ModelQueue& tiny = AddQueue(scheduler, engine, microseconds(20));
  Submit(tiny, SourceOfRows({RowsOf({1})}), 1);
  Submit(tiny, SourceOfRows({RowsOf({1, 2, 3})}), 3);
  engine.during_run = [&] {
    if (outcomes.size() > 2) return;
    EXPECT_THAT(Submit(tiny, SourceOfRows({RowsOf({1})}), 1).finishes,
                IsEmpty());
  };
  workers.StepUntilIdle();
  ASSERT_THAT(outcomes, SizeIs(3));
  EXPECT_THAT(outcomes.back(), Answered(Values{10}));
}

TEST_F(TwoWorkerTest, KeepsToAFixedSizeAndWidth) {
  Scheduler fixed(workers, {.fixed_rows = 3, .fixed_width = 2});
  ModelQueue& to = AddQueue(fixed, engine);
  for (int i = 0; i < 30; ++i) {
    fixed.Submit(to, JobFor(SourceOfRows({RowsOf({1})}),
                            outcomes.emplace_back(Outcome{Values(1)})));
  }
  EXPECT_EQ(workers.scheduled(), 1);
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, Each(SizeIs(3)));
  EXPECT_THAT(outcomes, Each(Answered(Values{10})));
}

TEST_F(SchedulerTest, AFailedRunFailsOnlyTheGuilty) {
  for (const Values& values : {Values{1}, {2, -3}, {4, 5}, {-6}, {7}}) {
    Submit(values);
  }
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches[0], SizeIs(7));
  EXPECT_THAT(outcomes, ElementsAre(Answered(Values{10}),
                                    FailedWith(StatusCode::kInvalidArgument),
                                    Answered(Values{40, 50}),
                                    FailedWith(StatusCode::kInvalidArgument),
                                    Answered(Values{70})));
  EXPECT_EQ(outcomes[1].finishes[0].message(), "negative: -3");
  EXPECT_EQ(outcomes[3].finishes[0].message(), "negative: -6");
}

TEST_F(SchedulerTest, ACorruptRowFailsOnlyItsJobAndCostsNoSecondRun) {
  for (const int64_t value : {11, 13, 12}) SubmitLazy({value});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, SizeIs(1));
  EXPECT_THAT(outcomes, ElementsAre(Answered(Values{110}),
                                    FailedWith(StatusCode::kDataLoss),
                                    Answered(Values{120})));
}

TEST_F(SchedulerTest, RunsNoMoreOfAFailedJob) {
  const Outcome& outcome = SubmitLazy({13, 11, 11, 11, 11, 11});
  workers.StepUntilIdle();
  EXPECT_THAT(outcome, FailedWith(StatusCode::kDataLoss));
  EXPECT_THAT(engine.batches, IsEmpty());
  EXPECT_EQ(engine.depth, 0);
}

TEST_F(SchedulerTest, HalvesABatchThatNeedsTooMuchMemory) {
  engine.max_rows = 2;
  Submit({9});
  const Outcome& outcome = Submit(Sequence(7));
  workers.StepUntilIdle();
  EXPECT_THAT(outcome, Answered(Sequence(7, 10)));

  engine.max_rows = 0;
  const Outcome& hopeless = Submit({1, 2});
  workers.StepUntilIdle();
  EXPECT_THAT(hopeless, FailedWith(StatusCode::kResourceExhausted));
}

TEST_F(SchedulerTest, TurnsAnExceptionIntoAnError) {
  engine.during_run = [] { throw std::runtime_error("thrown"); };
  const Outcome& outcome = Submit({1});
  workers.StepUntilIdle();
  EXPECT_THAT(outcome, FailedWith(StatusCode::kInternal));
}

TEST_F(SchedulerTest, DropsExpiredAndCancelledJobsBeforeTheyRun) {
  bool cancelled = false;
  Submit({1}, {.deadline = now + seconds(1)});
  Submit({2}, {.deadline = now + seconds(3)});
  Submit({3}, {.cancelled = [&] { return cancelled; }});
  now += seconds(2);
  cancelled = true;
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{2}));
  EXPECT_THAT(engine.waits, ElementsAre(seconds(2)));
  EXPECT_THAT(outcomes, ElementsAre(FailedWith(StatusCode::kDeadlineExceeded),
                                    Answered(Values{20}),
                                    FailedWith(StatusCode::kCancelled)));
}

TEST_F(SchedulerTest, StopsALargeJobThatExpiresHalfWay) {
  const Outcome& outcome =
      Submit(Sequence(100), {.deadline = now + seconds(1)});
  engine.during_run = [this] { now += seconds(1); };
  workers.StepUntilIdle();
  EXPECT_THAT(outcome, FailedWith(StatusCode::kDeadlineExceeded));
  EXPECT_THAT(engine.batches, SizeIs(1));
}

TEST_F(SchedulerTest, BoundsTheWaitingJobsOfEachModel) {
  for (size_t i = 0; i < kMaxWaiting; ++i) Submit({1});
  EXPECT_EQ(engine.depth, kMaxWaiting);
  const Outcome& refused = Submit({1});
  ASSERT_THAT(refused, FailedWith(StatusCode::kResourceExhausted));
  EXPECT_THAT(refused.finishes[0].ToString(), HasSubstr("40 requests wait"));
  const Outcome& other = SubmitToOther({2});
  workers.StepUntilIdle();
  EXPECT_THAT(other, Answered(Values{20}));
  EXPECT_EQ(engine.depth, 0);
}

TEST_F(SchedulerTest, BoundsTheBytesOfEachModel) {
  for (int round = 0; round < 2; ++round) {  // The room comes back.
    const Outcome& first = Submit(Sequence(kMaxValuesPerModel));
    EXPECT_THAT(Submit({1}), FailedWith(StatusCode::kResourceExhausted));
    const Outcome& second = SubmitToOther({1});
    workers.StepUntilIdle();
    EXPECT_THAT(first, Answered(Sequence(kMaxValuesPerModel, 10)));
    EXPECT_THAT(second, Answered(Values{10}));
  }
}

TEST_F(SchedulerTest, ExpiredJobsMakeRoomInAFullQueue) {
  for (size_t i = 0; i < kMaxWaiting; ++i) {
    Submit({1}, {.deadline = now + seconds(1)});
  }
  now += seconds(1);
  const Outcome& fresh = Submit({2});
  EXPECT_THAT(outcomes[0], FailedWith(StatusCode::kDeadlineExceeded));
  workers.StepUntilIdle();
  EXPECT_THAT(fresh, Answered(Values{20}));
}

TEST_F(SchedulerTest, RefusesJobsOnceDrained) {
  scheduler.Drain();
  EXPECT_THAT(Submit({1}), FailedWith(StatusCode::kUnavailable));
  EXPECT_EQ(workers.scheduled(), 0);
}

TEST(RowsPerBatchTest, FallsAsRowsGrow) {
  const auto pictures = [](size_t side) {
    return RowsPerBatch(side * side * 3 * sizeof(float));
  };
  EXPECT_EQ(RowsPerBatch(0), 32);
  EXPECT_EQ(pictures(224), 4);
  EXPECT_EQ(pictures(128), 16);
  EXPECT_EQ(pictures(4000), 2);
}

}  // namespace
}  // namespace inferry
