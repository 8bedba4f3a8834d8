#include "clients/cli/commands/load.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace inferry::cli {
namespace {

TEST(Latencies, GivesPercentilesByNearestRank) {
  Latencies times;
  for (int i = 200; i > 0; --i) times.Add(i);
  EXPECT_EQ(times.count(), 200);
  EXPECT_EQ(times.Mean(), 100.5);
  EXPECT_EQ(times.Percentile(0), 1);
  EXPECT_EQ(times.Percentile(50), 100);
  EXPECT_EQ(times.Percentile(99), 198);
  EXPECT_EQ(times.Percentile(100), 200);
}

TEST(ApplyLoad, CountsEveryRequestOnceByItsStatus) {
  std::atomic<int> calls = 0;
  LoadResult result = ApplyLoad({.concurrency = 3, .seconds = 0.2}, [&] {
    return ++calls % 2 == 0 ? absl::OkStatus() : absl::NotFoundError("odd");
  });
  EXPECT_EQ(result.latencies.count(), calls / 2);
  EXPECT_EQ(result.failures[absl::StatusCode::kNotFound].count,
            (calls + 1) / 2);
  EXPECT_EQ(result.unsent, 0);
}

TEST(ApplyLoad, AnOpenLoopCountsTheWaitAndWhatItCouldNotSend) {
  const LoadResult result = ApplyLoad({.rate = 1000, .seconds = 0.25}, [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return absl::OkStatus();
  });
  const int64_t sent = result.latencies.count();
  ASSERT_GT(sent, 0);
  EXPECT_LE(sent, 13);
  EXPECT_EQ(sent + result.unsent, 250);
  // Each takes at least 20 ms, and the next falls due only 1 ms later.
  EXPECT_GE(result.latencies.Percentile(100), 0.019 * sent);
}

}  // namespace
}  // namespace inferry::cli
