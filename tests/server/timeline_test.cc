#include "server/base/timeline.h"

#include <gmock/gmock.h>

#include <random>

#include "server/telemetry/slow_requests.h"

namespace inferry {
namespace {

Clock::time_point Millisecond(int64_t count) {
  return Clock::time_point(std::chrono::hours(1) +
                           std::chrono::milliseconds(count));
}

Timeline StepThatComputes(int64_t from, int64_t to, BatchStamp batch) {
  return {.start = Millisecond(from),
          .read = Millisecond(from),
          .answered = Millisecond(to),
          .spans = {{RequestStage::kCompute, Millisecond(from), Millisecond(to),
                     batch}}};
}

TEST(StageBreakdown, CountsStepsThatOverlapOnce) {
  Timeline timeline = {
      .start = Millisecond(0),
      .read = Millisecond(1),
      .answered = Millisecond(50),
      .spans = {{RequestStage::kLoad, Millisecond(1), Millisecond(5)},
                {RequestStage::kDecode, Millisecond(8), Millisecond(12)}}};
  timeline.AddStep(StepThatComputes(10, 30, {7, 2}));
  timeline.AddStep(StepThatComputes(20, 45, {8, 4}));
  EXPECT_EQ(
      ServerTiming(StageBreakdown(timeline, Millisecond(52))),
      "read;dur=1.000, queue;dur=8.000, load;dur=4.000, decode;dur=2.000, "
      "compute;dur=35.000, reply;dur=2.000, batch;desc=8, "
      "batch_size;desc=4, batches;desc=2");
}

TEST(StageBreakdown, KeepsTheSumsOfStepsPastTheLimit) {
  Timeline timeline = {.start = Millisecond(0),
                       .read = Millisecond(0),
                       .answered = Millisecond(3000)};
  for (int64_t i = 0; i < 1000; ++i)
    timeline.AddStep(StepThatComputes(3 * i, 3 * i + 2, {1, 1}));
  EXPECT_EQ(timeline.steps.size(), Timeline::kMostSteps);
  EXPECT_EQ(timeline.steps_left_out, 1000 - Timeline::kMostSteps);
  StageBreakdown stages(timeline, timeline.answered);
  EXPECT_EQ(stages.total(RequestStage::kCompute), std::chrono::seconds(2));
  EXPECT_EQ(stages.total(RequestStage::kQueue), std::chrono::seconds(1));
}

TEST(StageBreakdown, GivesEachMomentToTheLatestStageUnderWay) {
  std::minstd_rand random(1);
  for (int round = 0; round < 200; ++round) {
    Timeline timeline = {.start = Millisecond(0),
                         .read = Millisecond(0),
                         .answered = Millisecond(40)};
    std::vector moments(40, RequestStage::kQueue);
    for (int i = 0; i < round % 9; ++i) {
      const auto stage = static_cast<RequestStage>(2 + random() % 3);
      const auto from = static_cast<int64_t>(random() % 30);
      const auto to = from + static_cast<int64_t>(random() % 10);
      timeline.spans.push_back({stage, Millisecond(from), Millisecond(to)});
      for (int64_t at = from; at < to; ++at)
        moments[at] = std::max(moments[at], stage);
    }
    std::vector<RequestStage> found;
    for (const StageSpan& span :
         StageBreakdown(timeline, timeline.answered).sequence)
      found.insert(found.end(), span.length() / std::chrono::milliseconds(1),
                   span.stage);
    EXPECT_EQ(found, moments);
  }
}

TEST(SlowRequests, KeepsTheSlowestOfEachModelForTwoPeriodsAtMost) {
  MemoryBudget budget(1 << 20);
  SlowRequests slow;
  const auto offer = [&](const char* model, int64_t end, int64_t length) {
    Ticket ticket(budget);
    ticket.timeline = {.start = Millisecond(end - length),
                       .answered = Millisecond(end),
                       .model = model};
    slow.Offer(ticket, "", Millisecond(end));
  };
  const auto list = [&](const char* model, int64_t now) {
    std::vector<int64_t> lengths;
    for (const SlowRequest& request : slow.List(model, Millisecond(now)))
      lengths.push_back(request.length() / std::chrono::milliseconds(1));
    return lengths;
  };
  constexpr int64_t kPeriod =
      SlowRequests::kPeriod / std::chrono::milliseconds(1);
  for (const int64_t length : {5, 1, 9, 2, 8, 3, 7, 4, 6, 10})
    offer("a", 0, 10 * length);
  offer("b", 0, 1);
  EXPECT_THAT(list("a", 0),
              testing::ElementsAre(100, 90, 80, 70, 60, 50, 40, 30));
  offer("a", kPeriod, 2);
  EXPECT_THAT(list("b", kPeriod), testing::ElementsAre(1));
  EXPECT_THAT(list("a", 2 * kPeriod), testing::ElementsAre(2));
  EXPECT_THAT(list("a", 9 * kPeriod), testing::ElementsAre());
}

}  // namespace
}  // namespace inferry
