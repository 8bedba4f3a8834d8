#include "engine/base/waiting_line.h"

#include <chrono>
#include <thread>

#include "gtest/gtest.h"

namespace inferry {
namespace {

using enum WaitingLine::Turn;
using Holder = WaitingLine::Holder;
using Waiter = WaitingLine::Waiter;
using std::chrono::seconds;

constexpr WaitingLine::Time kStart;
constexpr auto kStall = WaitingLine::kStallTime;

Waiter Wanting(size_t bytes, const void* run = nullptr) {
  return {.who = {std::this_thread::get_id(), run},
          .bytes = bytes,
          .patience = seconds(10)};
}

TEST(WaitingLine, SmallWorkPassesTheFirstOnlyForAWhile) {
  WaitingLine line;
  const Holder running;
  const Waiter first = Wanting(100);
  const Waiter alike = Wanting(90);
  const Waiter small = Wanting(20);
  line.Add(running);
  for (const Waiter* waiter : {&first, &alike, &small}) line.Add(*waiter);
  EXPECT_EQ(line.TurnOf(first, kStart), kTry);
  EXPECT_EQ(line.TurnOf(alike, kStart + seconds(4)), kWait);
  EXPECT_EQ(line.TurnOf(small, kStart + seconds(4)), kTry);
  EXPECT_EQ(line.TurnOf(small, kStart + seconds(5)), kWait);
  EXPECT_EQ(line.TurnOf(first, kStart + seconds(10)), kLastTry);
  line.Remove(first);
  EXPECT_EQ(line.TurnOf(alike, kStart + seconds(6)), kTry);
}

TEST(WaitingLine, WhenEveryHolderWaitsTheLatestGivesUp) {
  WaitingLine line;
  const int runs[2] = {};
  const Holder holders[] = {{.run = &runs[0]}, {.run = &runs[1]}};
  const Waiter older = Wanting(100, &runs[0]);
  const Waiter younger = Wanting(100, &runs[1]);
  for (const Holder& holder : holders) line.Add(holder);
  line.Add(older);
  EXPECT_EQ(line.TurnOf(older, kStart), kTry);
  const WaitingLine::Time stall = kStart + seconds(3);
  EXPECT_EQ(line.TurnOf(older, stall), kTry);
  line.Add(younger);
  EXPECT_EQ(line.TurnOf(younger, stall), kWait);
  EXPECT_EQ(line.TurnOf(younger, stall + kStall), kTry);
  EXPECT_EQ(line.TurnOf(older, stall + 2 * kStall), kTry);
  EXPECT_EQ(line.TurnOf(younger, stall + 2 * kStall), kLastTry);
}

TEST(WaitingLine, RunsThatComeAndGoOnlyInterruptAStall) {
  WaitingLine line;
  const Waiter stuck = Wanting(100);
  const Holder passing;
  line.Add(stuck);
  EXPECT_EQ(line.TurnOf(stuck, kStart), kTry);
  EXPECT_EQ(line.TurnOf(stuck, kStart + kStall), kTry);
  line.Add(passing);
  EXPECT_EQ(line.TurnOf(stuck, kStart + 5 * kStall), kTry);
  line.Remove(passing);
  EXPECT_EQ(line.TurnOf(stuck, kStart + 6 * kStall), kTry);
  EXPECT_EQ(line.TurnOf(stuck, kStart + 7 * kStall), kLastTry);
}

TEST(WaitingLine, ALoadGivesUpBeforeARun) {
  WaitingLine line;
  Waiter load = Wanting(100);
  load.is_load = true;
  const Waiter run = Wanting(100);
  line.Add(load);
  line.Add(run);
  EXPECT_EQ(line.TurnOf(run, kStart), kWait);
  EXPECT_EQ(line.TurnOf(run, kStart + 2 * kStall), kTry);
  EXPECT_EQ(line.TurnOf(load, kStart + 2 * kStall), kLastTry);
}

}  // namespace
}  // namespace inferry
