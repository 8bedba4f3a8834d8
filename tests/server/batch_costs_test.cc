#include "server/batching/batch_costs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <map>
#include <random>
#include <string>

#include "gtest/gtest.h"

namespace inferry {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// Microseconds for a row, in batches of 1, 2, 4, 8, 16 and 32.
using Curve = std::array<int, 6>;
constexpr Curve kFalling = {900, 500, 300, 200, 150, 120};
constexpr Curve kRising = {100, 110, 120, 130, 140, 150};

struct Traffic {
  std::string key = "rows";
  int64_t limit = 32;
  int64_t waiting = 32;
  double disturbed = 0;  // The share of runs that take three times as long.
};

// How many of 160 batches had each size, after as many to learn from.
std::map<int64_t, int> Sizes(BatchCosts& costs, const Curve& curve,
                             const Traffic& traffic = {}) {
  std::mt19937 random(1);
  std::bernoulli_distribution is_disturbed(traffic.disturbed);
  std::map<int64_t, int> sizes;
  for (int turn = -160; turn < 160; ++turn) {
    const int64_t rows =
        std::min(costs.NextSize(traffic.key, traffic.limit), traffic.waiting);
    const microseconds cost(rows * curve[std::bit_width<uint64_t>(rows - 1)]);
    costs.Record(traffic.key, rows, cost * (is_disturbed(random) ? 3 : 1));
    if (turn >= 0) ++sizes[rows];
  }
  return sizes;
}

TEST(BatchCostsTest, StartsFromTheTimeAtLoad) {
  EXPECT_EQ(BatchCosts({}).NextSize("rows", 8), 8);
  EXPECT_EQ(BatchCosts(microseconds(5)).NextSize("rows", 32), 32);
  EXPECT_EQ(BatchCosts(milliseconds(20)).NextSize("rows", 32), 4);
  EXPECT_EQ(BatchCosts(milliseconds(900)).NextSize("rows", 32), 2);
}

TEST(BatchCostsTest, FindsTheCheapestSizeFromEitherEnd) {
  for (const milliseconds at_load : {milliseconds(0), milliseconds(900)}) {
    for (const auto& [curve, best] : std::map<Curve, int64_t>{
             {kFalling, 32}, {kRising, 1}, {Curve{9, 7, 5, 6, 8, 9}, 4}}) {
      BatchCosts costs(at_load);
      EXPECT_GE(Sizes(costs, curve)[best], 150) << best;
    }
  }
}

TEST(BatchCostsTest, TriesOnlyPairsWhereBatchingGainsNothing) {
  BatchCosts costs(milliseconds(900));
  const std::map<int64_t, int> expected = {{1, 150}, {2, 10}};
  EXPECT_EQ(Sizes(costs, {100, 99, 100, 100, 100, 100}), expected);
}

TEST(BatchCostsTest, AddsUpSmallGains) {
  BatchCosts costs(milliseconds(900));
  EXPECT_GE(Sizes(costs, {1000, 985, 970, 955, 940, 925})[16], 150);
}

TEST(BatchCostsTest, KeepsToTheLimitAndTakesAllOfAShortQueue) {
  BatchCosts costs(milliseconds(900));
  EXPECT_EQ(Sizes(costs, kFalling, {.limit = 8}).rbegin()->first, 8);
  EXPECT_GE(Sizes(costs, kFalling, {.key = "few", .waiting = 3})[3], 150);
}

TEST(BatchCostsTest, IgnoresDisturbedRuns) {
  BatchCosts costs({});
  EXPECT_GE(Sizes(costs, kRising, {.disturbed = 0.05})[1], 140);
}

TEST(BatchCostsTest, FollowsAChangeAndKeepsShapesApart) {
  BatchCosts costs({});
  Sizes(costs, kRising, {.key = "other"});
  Sizes(costs, kRising);
  Sizes(costs, {100, 90, 80, 70, 60, 50});
  EXPECT_GE(Sizes(costs, {100, 90, 80, 70, 60, 50})[32], 150);
  EXPECT_LE(costs.NextSize("other", 32), 2);
}

TEST(BatchCostsTest, ForgetsRareShapesBeforeBusyOnes) {
  BatchCosts costs({});
  Sizes(costs, kRising);
  for (int i = 0; i < 3 * 1100; ++i) {
    costs.Record(std::to_string(i / 3), 1, milliseconds(1));
  }
  EXPECT_EQ(costs.NextSize("0", 32), 32);
  EXPECT_EQ(costs.NextSize("1099", 32), 2);
  EXPECT_LE(costs.NextSize("rows", 32), 2);
}

}  // namespace
}  // namespace inferry
