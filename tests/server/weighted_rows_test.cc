#include <chrono>
#include <cstdlib>
#include <deque>
#include <optional>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int64_t kTokensPerBatch = 10;

// Each text is given by its length, which is also its weight.
class WeightedTexts : public RowSource {
 public:
  explicit WeightedTexts(Values lengths) : lengths_(std::move(lengths)) {}

  std::vector<RowGroup> Groups() const override {
    std::vector<RowGroup> groups;
    for (const int64_t length : lengths_) {
      if (groups.empty() || groups.back().weight != std::abs(length))
        groups.push_back({{.units = 1, .kind = RowKind::kTexts},
                          0,
                          kTokensPerBatch,
                          std::abs(length)});
      ++groups.back().rows;
    }
    return groups;
  }
  size_t ByteSize() const override { return 0; }
  // As a packed encoder's inputs: the lengths, and the tokens.
  std::optional<std::vector<Tensor>> Borrow(RowRange rows) const override {
    if (rows.count != 1) return std::nullopt;
    const int64_t length = lengths_[rows.begin];
    return std::vector{RowsOf({length}),
                       RowsOf(Values(std::abs(length), length))};
  }

 private:
  Values lengths_;
};

// A text of a negative length fails its batch.
class PackedEngine : public FakeEngine {
 public:
  absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& run) override {
    tokens = ToVector<int64_t>(run.inputs[1]);
    EXPECT_EQ(run.rows, run.inputs[0].shape()[0]);
    return FakeEngine::Run(run);
  }

  Values tokens;  // Of the last batch.
};

class WeightedRowsTest : public ::testing::Test {
 protected:
  // Time passes as the engine runs, by `token_time` for each token.
  void Start(Clock::duration token_time, int worker_count = 1) {
    workers = FakeWorkers(worker_count);
    scheduler.emplace(
        workers, SchedulerOptions{
                     .untimed_rows = 4,
                     .now = [this] { return now; },
                     .thread_time = [this] { return now.time_since_epoch(); }});
    queue = &AddQueue(*scheduler, engine, token_time);
    engine.during_run = [this, token_time] {
      now += token_time * std::ssize(engine.tokens);
    };
  }

  const Outcome& Submit(const Values& lengths, Caller caller = {}) {
    Outcome& outcome = outcomes.emplace_back(Outcome{Values(lengths.size())});
    Job job = JobFor(std::make_unique<WeightedTexts>(lengths), outcome);
    job.caller = std::move(caller);
    scheduler->Submit(*queue, std::move(job));
    return outcome;
  }

  static auto Gave(const Values& values) {
    return testing::FieldsAre(values, ElementsAre(absl::OkStatus()));
  }
  static auto EndedAs(absl::StatusCode code) {
    return testing::Field(&Outcome::finishes, ElementsAre(testing::Property(
                                                  &absl::Status::code, code)));
  }

  Clock::time_point now;
  FakeWorkers workers{1};
  PackedEngine engine;
  std::optional<Scheduler> scheduler;
  ModelQueue* queue = nullptr;
  std::deque<Outcome> outcomes;
};

TEST_F(WeightedRowsTest, TextsOfSeveralRequestsLieEndToEnd) {
  Start(milliseconds(1));
  Submit({3, 1});
  Submit({2, 2});
  Submit({1});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{3, 1, 2, 2, 1}));
  EXPECT_THAT(engine.tokens, ElementsAre(3, 3, 3, 1, 2, 2, 2, 2, 1));
  EXPECT_THAT(outcomes,
              ElementsAre(Gave({30, 10}), Gave({20, 20}), Gave({10})));
}

TEST_F(WeightedRowsTest, ABatchIsBoundedInTokens) {
  Start(milliseconds(1));
  const Outcome& outcome = Submit({4, 4, 4, 3, 3, 1});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches,
              ElementsAre(Values{4, 4}, Values{4, 3, 3}, Values{1}));
  EXPECT_THAT(outcome, Gave({40, 40, 40, 30, 30, 10}));
}

// Six tokens fit into the 250 ms that a batch may take.
TEST_F(WeightedRowsTest, ABatchIsBoundedInTime) {
  Start(milliseconds(40));
  Submit({3, 3, 2, 2, 2, 1});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches,
              ElementsAre(Values{3, 3}, Values{2, 2, 2}, Values{1}));
}

TEST_F(WeightedRowsTest, ABatchIsSmallUntilTheModelIsTimed) {
  Start({});
  Submit({2, 2, 2});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{2, 2}, Values{2}));
}

TEST_F(WeightedRowsTest, AHeavyTextRunsAloneAndTakesTurnsWithOthers) {
  Start(milliseconds(1));
  Submit({2});
  Submit({25, 25});
  Submit({9});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches,
              ElementsAre(Values{2}, Values{25}, Values{9}, Values{25}));
  EXPECT_THAT(outcomes, ElementsAre(Gave({20}), Gave({250, 250}), Gave({90})));
}

TEST_F(WeightedRowsTest, ALaterTextFillsTheRoomThatALongerOneLeaves) {
  Start(milliseconds(1));
  Submit({6});
  Submit({7});
  Submit({4});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{6, 4}, Values{7}));
}

TEST_F(WeightedRowsTest, WorkersShareTheTokensAndNotTheTexts) {
  Start(milliseconds(1), 2);
  for (const int64_t length : {4, 1, 1, 1, 1}) Submit({length});
  workers.Step();
  EXPECT_THAT(engine.batches, ElementsAre(Values{4}));
  workers.StepUntilIdle();
  EXPECT_THAT(outcomes.back(), Gave({10}));
}

TEST_F(WeightedRowsTest, AFailingTextFailsOnlyItsRequest) {
  Start(milliseconds(1));
  Submit({2, 1});
  Submit({1, -2, 9});
  Submit({3});
  workers.StepUntilIdle();
  EXPECT_EQ(engine.batches.front(), (Values{2, 1, 1, -2, 3}));
  EXPECT_THAT(engine.batches,
              testing::Each(testing::Not(testing::Contains(9))));
  EXPECT_THAT(outcomes, ElementsAre(Gave({20, 10}),
                                    EndedAs(absl::StatusCode::kInvalidArgument),
                                    Gave({30})));
  EXPECT_EQ(engine.depth, 0);
}

TEST_F(WeightedRowsTest, ABatchPastTheMemoryRunsInHalves) {
  Start(milliseconds(1));
  engine.max_rows = 2;
  const Outcome& outcome = Submit({4, 3, 2, 1});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches,
              ElementsAre(Values{4, 3, 2, 1}, Values{4, 3}, Values{2, 1}));
  EXPECT_THAT(outcome, Gave({40, 30, 20, 10}));
}

TEST_F(WeightedRowsTest, ACancelledRequestLeavesItsRoomToOthers) {
  Start(milliseconds(1));
  bool is_cancelled = false;
  Submit({3});
  Submit({5, 2}, {.cancelled = [&] { return is_cancelled; }});
  Submit({7});
  is_cancelled = true;
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{3, 7}));
  EXPECT_THAT(outcomes,
              ElementsAre(Gave({30}), EndedAs(absl::StatusCode::kCancelled),
                          Gave({70})));
}

TEST_F(WeightedRowsTest, MatesDoNotMakeARequestMissItsDeadline) {
  Start(milliseconds(10));
  Submit({5});
  workers.StepUntilIdle();
  const Outcome& urgent = Submit({2}, {.deadline = now + milliseconds(70)});
  Submit({8});
  Submit({1});
  workers.StepUntilIdle();
  EXPECT_THAT(engine.batches, ElementsAre(Values{5}, Values{2, 1}, Values{8}));
  EXPECT_THAT(urgent, Gave({20}));
}

TEST_F(WeightedRowsTest, AdmissionCountsTokens) {
  Start(milliseconds(10));
  for (int i = 0; i < 8; ++i) {
    Submit({10});
    workers.StepUntilIdle();
  }
  Submit({100});
  const Outcome& late = Submit({1}, {.deadline = now + milliseconds(200)});
  EXPECT_THAT(late, EndedAs(absl::StatusCode::kResourceExhausted));
  const Outcome& patient = Submit({1}, {.deadline = now + milliseconds(5000)});
  EXPECT_THAT(patient.finishes, IsEmpty());
  workers.StepUntilIdle();
  EXPECT_THAT(patient, Gave({10}));
}

}  // namespace
}  // namespace inferry
