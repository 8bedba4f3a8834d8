#include "server/scheduling/batch_costs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <map>
#include <random>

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
  BatchKey key;
  Clock::duration at_load = {};
  int64_t limit = 32;
  int64_t waiting = 32;
  double disturbed = 0;  // The share of runs that take three times as long.
};

constexpr milliseconds kSlow(200);

// How many of 160 batches had each size, after as many to learn from.
std::map<int64_t, int> Sizes(BatchCosts& costs, const Curve& curve,
                             const Traffic& traffic = {}) {
  std::mt19937 random(1);
  std::bernoulli_distribution is_disturbed(traffic.disturbed);
  std::map<int64_t, int> sizes;
  for (int turn = -160; turn < 160; ++turn) {
    const int64_t rows =
        std::min(costs.NextSize(traffic.key, traffic.limit, traffic.at_load),
                 traffic.waiting);
    const microseconds cost(rows * curve[std::bit_width<uint64_t>(rows - 1)]);
    costs.Record(traffic.key, rows, cost * (is_disturbed(random) ? 3 : 1));
    if (turn >= 0) ++sizes[rows];
  }
  return sizes;
}

TEST(BatchCostsTest, StartsFromTheTimeAtLoad) {
  EXPECT_EQ(BatchCosts().NextSize({}, 8, {}), 8);
  EXPECT_EQ(BatchCosts().NextSize({}, 32, microseconds(5)), 32);
  EXPECT_EQ(BatchCosts().NextSize({}, 32, milliseconds(20)), 4);
  EXPECT_EQ(BatchCosts().NextSize({}, 32, milliseconds(200)), 2);
  EXPECT_EQ(BatchCosts().NextSize({}, 32, milliseconds(900)), 1);
}

TEST(BatchCostsTest, FindsTheCheapestSizeFromEitherEnd) {
  for (const milliseconds at_load : {milliseconds(0), milliseconds(900)}) {
    for (const auto& [curve, best] : std::map<Curve, int64_t>{
             {kFalling, 32}, {kRising, 1}, {Curve{9, 7, 5, 6, 8, 9}, 4}}) {
      BatchCosts costs;
      EXPECT_GE(Sizes(costs, curve, {.at_load = at_load})[best], 150) << best;
    }
  }
}

TEST(BatchCostsTest, TriesOnlyPairsWhereBatchingGainsNothing) {
  BatchCosts costs;
  const std::map<int64_t, int> expected = {{1, 150}, {2, 10}};
  EXPECT_EQ(Sizes(costs, {100, 99, 100, 100, 100, 100}, {.at_load = kSlow}),
            expected);
}

TEST(BatchCostsTest, AddsUpSmallGains) {
  BatchCosts costs;
  EXPECT_GE(
      Sizes(costs, {1000, 985, 970, 955, 940, 925}, {.at_load = kSlow})[16],
      150);
}

TEST(BatchCostsTest, KeepsToTheLimitAndTakesAllOfAShortQueue) {
  BatchCosts costs;
  EXPECT_EQ(
      Sizes(costs, kFalling, {.at_load = kSlow, .limit = 8}).rbegin()->first,
      8);
  EXPECT_GE(
      Sizes(costs, kFalling, {.key = {2}, .at_load = kSlow, .waiting = 3})[3],
      150);
}

TEST(BatchCostsTest, KeepsABatchWithinItsTime) {
  BatchCosts costs;
  // Every size saves a little, but 16 rows take 320 ms.
  const Curve curve = {28000, 26000, 24000, 22000, 20000, 18000};
  EXPECT_EQ(Sizes(costs, curve, {.at_load = kSlow}).rbegin()->first, 8);
}

TEST(BatchCostsTest, BatchesSlowRowsThatCostLittleMoreTogether) {
  BatchCosts costs;
  // One row takes 400 ms, 16 take 720 and 32 take 1280.
  const Curve curve = {400000, 210000, 110000, 70000, 45000, 40000};
  EXPECT_GE(Sizes(costs, curve, {.at_load = milliseconds(400)})[16], 140);
}

TEST(BatchCostsTest, IgnoresDisturbedRuns) {
  BatchCosts costs;
  EXPECT_GE(Sizes(costs, kRising, {.disturbed = 0.05})[1], 140);
}

TEST(BatchCostsTest, FollowsAChangeAndKeepsShapesApart) {
  BatchCosts costs;
  Sizes(costs, kRising, {.key = {2}});
  Sizes(costs, kRising);
  Sizes(costs, {100, 90, 80, 70, 60, 50});
  EXPECT_GE(Sizes(costs, {100, 90, 80, 70, 60, 50})[32], 150);
  EXPECT_LE(costs.NextSize({2}, 32, {}), 2);
}

TEST(BatchCostsTest, ForgetsRareShapesBeforeBusyOnes) {
  BatchCosts costs;
  Sizes(costs, kRising);
  for (int i = 0; i < 3 * 1100; ++i) {
    costs.Record({1 + i / 3}, 1, milliseconds(1));
  }
  EXPECT_EQ(costs.NextSize({1}, 32, {}), 32);
  EXPECT_EQ(costs.NextSize({1100}, 32, {}), 2);
  EXPECT_LE(costs.NextSize({}, 32, {}), 2);
}

}  // namespace
}  // namespace inferry
