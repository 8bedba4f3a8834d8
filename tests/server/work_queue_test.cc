#include "server/scheduling/work_queue.h"

#include <chrono>
#include <map>
#include <new>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

class WorkQueueTest : public ::testing::Test {
 protected:
  void Submit(int id, Caller caller = {},
              std::function<absl::Status()> work = absl::OkStatus,
              size_t bytes = 10) {
    queue.Submit(
        bytes, std::move(caller),
        [this, id, work = std::move(work)] {
          started.push_back(id);
          return work();
        },
        [this, id](const absl::Status& status) {
          finished.emplace(id, status.code());
        });
  }

  Clock::time_point now;
  FakeWorkers workers{1};
  Scheduler scheduler{
      workers,
      {.max_waiting_jobs = 3,
       .max_bytes_per_model = 100,
       .now = [this] { return now; },
       .thread_time = [this] { return now.time_since_epoch(); }}};
  WorkQueue queue{scheduler};
  std::vector<int> started;
  std::multimap<int, StatusCode> finished;
};

TEST_F(WorkQueueTest, RunsOneAtATimeOnAWorkerAndInOrder) {
  Submit(1);
  Submit(2, {}, absl::OkStatus, 0);
  EXPECT_THAT(started, IsEmpty());
  workers.Step();
  EXPECT_THAT(started, ElementsAre(1));
  workers.StepUntilIdle();
  EXPECT_THAT(finished,
              ElementsAre(Pair(1, StatusCode::kOk), Pair(2, StatusCode::kOk)));
}

TEST_F(WorkQueueTest, AnErrorOrAnExceptionFailsOnlyItsWork) {
  Submit(1, {}, [] { return absl::DataLossError("corrupt"); });
  Submit(2, {}, []() -> absl::Status { throw std::bad_alloc(); });
  Submit(3);
  workers.StepUntilIdle();
  EXPECT_THAT(started, ElementsAre(1, 2, 3));
  EXPECT_THAT(finished, ElementsAre(Pair(1, StatusCode::kDataLoss),
                                    Pair(2, StatusCode::kResourceExhausted),
                                    Pair(3, StatusCode::kOk)));
}

TEST_F(WorkQueueTest, WorkThatNobodyWantsDoesNotStart) {
  bool is_cancelled = false;
  Submit(1, {.cancelled = [&] { return is_cancelled; }});
  Submit(2, {.deadline = now + std::chrono::seconds(1)});
  is_cancelled = true;
  now += std::chrono::seconds(2);
  workers.StepUntilIdle();
  EXPECT_THAT(started, IsEmpty());
  EXPECT_THAT(finished, ElementsAre(Pair(1, StatusCode::kCancelled),
                                    Pair(2, StatusCode::kDeadlineExceeded)));
}

TEST_F(WorkQueueTest, RunningWorkStopsAtACheckpointPastItsDeadline) {
  int passed = 0;
  Submit(1, {.deadline = now + std::chrono::milliseconds(2500)}, [&] {
    for (; passed < 10; ++passed) {
      now += std::chrono::seconds(1);
      RETURN_IF_ERROR(Checkpoint());
    }
    return absl::OkStatus();
  });
  workers.StepUntilIdle();
  EXPECT_EQ(passed, 2);
  EXPECT_THAT(finished, ElementsAre(Pair(1, StatusCode::kDeadlineExceeded)));
}

TEST_F(WorkQueueTest, RefusesWorkPastItsBoundsOrAfterClosing) {
  Submit(1);
  Submit(2, {}, absl::OkStatus, 95);
  for (const int id : {3, 4, 5}) Submit(id);
  scheduler.Close();
  Submit(6);
  EXPECT_THAT(finished, ElementsAre(Pair(2, StatusCode::kResourceExhausted),
                                    Pair(5, StatusCode::kResourceExhausted),
                                    Pair(6, StatusCode::kUnavailable)));
  workers.StepUntilIdle();
  EXPECT_THAT(started, ElementsAre(1, 3, 4));
}

TEST_F(WorkQueueTest, LeavesAStreamsPaceAlone) {
  int calls = 0;
  Submit(1, {.pace = [&](bool /*is_crowded*/) { ++calls; }});
  workers.StepUntilIdle();
  EXPECT_THAT(finished, ElementsAre(Pair(1, StatusCode::kOk)));
  EXPECT_EQ(calls, 0);
}

}  // namespace
}  // namespace inferry
