#include "server/scheduling/width_costs.h"

#include <chrono>
#include <map>

#include "gtest/gtest.h"

namespace inferry {
namespace {

using Counts = std::map<int, int>;

// How many of 2560 runs had each width, after as many to learn from. A run
// shares `work` among its threads, and each of them adds `overhead`.
Counts Widths(WidthCosts& costs, int work, int overhead, int64_t rows = 1) {
  Counts counts;
  for (int turn = -2560; turn < 2560; ++turn) {
    const int width = costs.NextWidth({}, rows);
    costs.Record({}, rows, width,
                 std::chrono::microseconds(work / width + overhead * width));
    if (turn >= 0) ++counts[width];
  }
  return counts;
}

TEST(WidthCostsTest, KeepsEveryThreadWhereThatIsFastest) {
  WidthCosts costs(12);
  EXPECT_EQ(costs.NextWidth({}, 1), 12);
  EXPECT_EQ(Widths(costs, 90000, 10), (Counts{{6, 20}, {12, 2540}}));
}

TEST(WidthCostsTest, NarrowsToTheFastestWidthForEachSizeOfBatch) {
  WidthCosts costs(64);
  EXPECT_EQ(Widths(costs, 640, 10), (Counts{{4, 10}, {8, 2540}, {16, 10}}));
  EXPECT_EQ(Widths(costs, 5, 10, 2), (Counts{{1, 2540}, {2, 20}}));
  // The first of these is a trial.
  costs.NextWidth({}, 1);
  EXPECT_EQ(costs.NextWidth({}, 1), 8);
  EXPECT_EQ(costs.NextWidth({.units = 2}, 1), 64);
}

TEST(WidthCostsTest, WidensAgainWhenThatPays) {
  WidthCosts costs(4);
  EXPECT_EQ(Widths(costs, 5, 10)[1], 2540);
  EXPECT_EQ(Widths(costs, 9000, 10)[4], 2540);
}

TEST(WidthCostsTest, HasNothingToTryOnOneThread) {
  WidthCosts costs(1);
  EXPECT_EQ(Widths(costs, 100, 1), (Counts{{1, 2560}}));
}

}  // namespace
}  // namespace inferry
