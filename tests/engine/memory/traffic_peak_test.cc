#include "engine/base/traffic_peak.h"

#include <chrono>

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(TrafficPeakTest, PassesOnceRequestsHaveStayedUnderHalfOfIt) {
  using std::chrono::seconds;
  constexpr size_t kHeavy = TrafficPeak::kHeavyBytes;
  const TrafficPeak::Clock::time_point start;
  TrafficPeak peak(seconds(5));
  EXPECT_TRUE(peak.HasPassed(kHeavy - 1, start));
  EXPECT_FALSE(peak.HasPassed(8 * kHeavy, start + seconds(1)));
  EXPECT_FALSE(peak.HasPassed(0, start + seconds(5)));
  EXPECT_FALSE(peak.HasPassed(4 * kHeavy, start + seconds(6)));
  EXPECT_FALSE(peak.HasPassed(3 * kHeavy, start + seconds(10)));
  EXPECT_TRUE(peak.HasPassed(3 * kHeavy, start + seconds(11)));
  // What goes on is a peak of its own.
  EXPECT_FALSE(peak.HasPassed(3 * kHeavy, start + seconds(12)));
}

}  // namespace
}  // namespace inferry
