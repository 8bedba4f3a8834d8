#include "engine/base/free_pages.h"

#include <unistd.h>

#include <atomic>
#include <thread>

#include "gtest/gtest.h"

namespace inferry {
namespace {

void ReleaseInTwoThreadsAndExit() {
  std::atomic<int> absent = 2;
  const auto release = [&] {
    --absent;
    // Spinning starts them closer together than a latch would.
    while (absent > 0) {
    }
    ReleaseFreePages();
  };
  std::thread other(release);
  release();
  other.join();
  _exit(0);
}

// The race shows under a sanitizer, and only in a new process.
TEST(FreePagesDeathTest, TwoThreadsMayBeTheFirstToRelease) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (int i = 0; i < 5; ++i)
    EXPECT_EXIT(ReleaseInTwoThreadsAndExit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace inferry
