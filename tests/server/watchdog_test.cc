#include "server/base/watchdog.h"

#include <chrono>
#include <optional>

#include "gtest/gtest.h"

namespace inferry {
namespace {

using std::chrono::seconds;

TEST(WatchdogTest, NamesThePartThatHasFallenSilentUntilItBeatsAgain) {
  Clock::time_point now;
  Watchdog watchdog(seconds(10), [&] { return now; });
  Watchdog::Pulse& first = watchdog.Watch("first");
  Watchdog::Pulse& second = watchdog.Watch("second");
  now += seconds(10);
  EXPECT_EQ(watchdog.FindFault(), std::nullopt);
  first.Beat();
  now += seconds(1);
  EXPECT_EQ(watchdog.FindFault(), "second");
  second.Beat();
  EXPECT_EQ(watchdog.FindFault(), std::nullopt);
}

}  // namespace
}  // namespace inferry
