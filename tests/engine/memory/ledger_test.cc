#include "engine/base/ledger.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "engine/base/checkpoint.h"
#include "engine/base/memory_scope.h"
#include "engine/base/status.h"
#include "engine/runtime/arena_pool.h"
#include "engine/tensor/tensor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

using enum MemoryKind;
using testing::HasSubstr;

constexpr size_t kMiB = size_t{1} << 20;

class Control : public RunControl {
 public:
  explicit Control(std::function<absl::Status()> check)
      : check_(std::move(check)) {}
  absl::Status Checkpoint() override { return check_(); }

 private:
  const std::function<absl::Status()> check_;
};

// A capacity of 160 MiB beside what other tests have left, of which loads and
// large runs may have about 150. Nothing is resident unless a test says so.
class LedgerTest : public testing::Test {
 protected:
  LedgerTest() {
    ledger.Tend(WaitingLine::Time::max());
    left = ledger.used();
    ledger.Open({.limit = left + 208 * kMiB,
                 .set_aside = 32 * kMiB,
                 .max_wait = std::chrono::minutes(1),
                 .resident_bytes = [this] { return resident.load(); }});
  }
  ~LedgerTest() override { ledger.Open({}); }

  Ledger& ledger = Ledger::Get();
  size_t left = 0;
  std::atomic<size_t> resident = 0;
};

TEST_F(LedgerTest, KeepsTheFreedHeapForHeavyTrafficUpToAMinute) {
  using std::chrono::seconds;
  int measurements = 0;
  ledger.Open({.limit = left + 208 * kMiB, .resident_bytes = [&] {
                 ++measurements;
                 return size_t{0};
               }});
  // A trim is followed by a measurement of its own.
  const auto trims_in = [&](seconds wait) {
    ledger.Release(kTensors, 0);
    measurements = 0;
    ledger.Tend(std::chrono::steady_clock::now() + wait);
    return measurements > 1;
  };
  EXPECT_TRUE(trims_in(seconds(10)));
  ledger.Add(kRequests, 40 * kMiB);
  EXPECT_FALSE(trims_in(seconds(10)));
  EXPECT_TRUE(trims_in(seconds(70)));
  ledger.Release(kRequests, 40 * kMiB);
}

TEST_F(LedgerTest, GivesAHintOnlyToWhatCouldFitBesideTheWeights) {
  const auto weights = ReserveMemory(kWeights, 100 * kMiB);
  const auto request = ReserveMemory(kRequests, 40 * kMiB);
  ASSERT_TRUE(weights.ok() && request.ok());
  EXPECT_TRUE(MemoryRetryTime(ledger.TakeNow(kRequests, 30 * kMiB)));
  // There is nobody to wait for.
  EXPECT_TRUE(MemoryRetryTime(ReserveMemory(kArenas, 30 * kMiB).status()));
  for (const size_t bytes : {70 * kMiB, SIZE_MAX}) {
    const absl::Status never = ReserveMemory(kArenas, bytes).status();
    EXPECT_TRUE(absl::IsResourceExhausted(never));
    EXPECT_FALSE(MemoryRetryTime(never));
    EXPECT_THAT(never.message(), HasSubstr("beside the loaded models"));
  }
  EXPECT_EQ(ledger.used(), left + 140 * kMiB);
}

void ExpectRunsTakeTurns(size_t arena_bytes, size_t tensor_bytes) {
  ArenaPool pool;
  std::atomic<int> inside = 0;
  const auto run = [&] {
    ArenaLease lease(pool, 1);
    RETURN_IF_ERROR(lease.Reserve(arena_bytes, tensor_bytes).status());
    EXPECT_EQ(++inside, 1);
    std::this_thread::yield();
    const absl::Status status = ReserveTensor(tensor_bytes).status();
    --inside;
    return status;
  };
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) EXPECT_TRUE(MemoryScope::Run(run).ok());
    });
  }
}

TEST_F(LedgerTest, RunsThatDoNotFitTogetherTakeTurns) {
  ExpectRunsTakeTurns(100 * kMiB, 0);
}

TEST_F(LedgerTest, RunsWhoseTensorsDoNotFitTogetherTakeTurns) {
  ExpectRunsTakeTurns(30 * kMiB, 80 * kMiB);
}

TEST_F(LedgerTest, ATensorThatExistsIsNoLongerPromised) {
  ArenaPool pool;
  ArenaLease first(pool, 1);
  ASSERT_TRUE(first.Reserve(10 * kMiB, 60 * kMiB).ok());
  const auto tensor = ReserveMemory(kTensors, 60 * kMiB);
  ArenaLease second(pool, 2);
  EXPECT_EQ(second.Reserve(10 * kMiB, 60 * kMiB).status(), absl::OkStatus());
  // The next turn of a loop.
  EXPECT_EQ(first.Reserve(10 * kMiB, 60 * kMiB).status(), absl::OkStatus());
}

TEST_F(LedgerTest, ARunTakesNoLargerArenaThanLeavesRoomForItsTensors) {
  ArenaPool pool;
  ASSERT_TRUE(ArenaLease(pool, 1).Reserve(100 * kMiB, 0).ok());
  const absl::Status status = MemoryScope::Run([&] {
    ArenaLease lease(pool, 2);
    RETURN_IF_ERROR(lease.Reserve(30 * kMiB, 80 * kMiB).status());
    return ReserveTensor(80 * kMiB).status();
  });
  EXPECT_EQ(status, absl::OkStatus());
  EXPECT_EQ(pool.BytesOf(2), 30 * kMiB);
}

TEST_F(LedgerTest, ACheckpointEndsAWait) {
  const auto held = ReserveMemory(kArenas, 100 * kMiB);
  Control control([] { return absl::CancelledError(); });
  const RunScope scope(&control);
  EXPECT_TRUE(absl::IsCancelled(AllocateAligned(100 * kMiB).status()));
  EXPECT_FALSE(ledger.line().has_waiters());
}

TEST_F(LedgerTest, OfTwoRunsThatWaitForEachOtherOneIsRefused) {
  std::atomic<int> holding = 0;
  const auto run = [&] {
    ASSIGN_OR_RETURN(const auto first, AllocateAligned(60 * kMiB));
    for (++holding; holding < 2;) std::this_thread::yield();
    return AllocateAligned(60 * kMiB).status();
  };
  absl::Status other;
  std::jthread thread([&] { other = MemoryScope::Run(run); });
  const absl::Status own = MemoryScope::Run(run);
  thread.join();
  EXPECT_NE(own.ok(), other.ok());
  EXPECT_TRUE(MemoryRetryTime(own.ok() ? other : own));
  EXPECT_EQ(ledger.used(), left);
}

TEST_F(LedgerTest, IdleArenasMakeWayAndExpire) {
  ArenaPool pool;
  const auto run = [&](uint64_t user, size_t bytes) {
    ASSERT_TRUE(ArenaLease(pool, user).Reserve(bytes, 0).ok());
  };
  const WaitingLine::Time start = std::chrono::steady_clock::now();
  run(1, 100 * kMiB);
  run(2, kMiB);  // It does not keep the large one in use.
  ledger.Tend(start);
  EXPECT_EQ(pool.BytesOf(1), 100 * kMiB);
  EXPECT_EQ(ledger.used(kIdleArenas), 101 * kMiB);
  EXPECT_TRUE(ledger.TakeNow(kRequests, 100 * kMiB).ok());
  ledger.Release(kRequests, 100 * kMiB);
  EXPECT_EQ(pool.BytesOf(1), 0);
  EXPECT_EQ(pool.BytesOf(2), kMiB);
  ledger.Tend(std::chrono::steady_clock::now() + Ledger::kIdleTime);
  EXPECT_EQ(ledger.used(), left);
}

TEST_F(LedgerTest, WhatALoadKeepsBecomesWeights) {
  const size_t weights = ledger.used(kWeights);
  std::shared_ptr<std::byte> kept;
  {
    LoadInProgress load;
    EXPECT_TRUE(load.Run([&] {
                      ASSIGN_OR_RETURN(kept, AllocateAligned(10 * kMiB));
                      return AllocateAligned(50 * kMiB).status();
                    })
                    .ok());
    EXPECT_EQ(ledger.used(kLoading) / kMiB, 10);
  }
  EXPECT_EQ(ledger.used(kLoading), 0);
  EXPECT_EQ((ledger.used(kWeights) - weights) / kMiB, 10);
  kept = nullptr;
  EXPECT_EQ(ledger.used(), left);
}

TEST_F(LedgerTest, ALoadFailsByARefusalThatItIgnored) {
  const auto work = [] {
    ASSIGN_OR_RETURN(const auto file, AllocateAligned(85 * kMiB));
    AllocateAligned(85 * kMiB).IgnoreError();
    return absl::OkStatus();
  };
  const absl::Status status = LoadInProgress().Run(work);
  EXPECT_THAT(status.message(), HasSubstr("loading it needs at least 171 MiB"));
  EXPECT_FALSE(MemoryRetryTime(status));
  EXPECT_TRUE(LoadInProgress(/*is_alone=*/true).Run(work).ok());
}

TEST_F(LedgerTest, ALoadInItsOwnWayGetsNoHint) {
  const absl::Status status = LoadInProgress().Run([] {
    ASSIGN_OR_RETURN(const auto arena, ReserveMemory(kArenas, 100 * kMiB));
    return AllocateAligned(100 * kMiB).status();
  });
  EXPECT_THAT(status.message(), HasSubstr("loading it needs at least"));
  EXPECT_FALSE(MemoryRetryTime(status));
}

TEST_F(LedgerTest, ARunGetsNoHintIfTheOnlyRequestIsInItsWay) {
  const auto requests = ReserveMemory(kRequests, 60 * kMiB);
  for (const int count : {1, 2}) {
    ledger.CountRequests(count);
    const absl::Status status = ReserveMemory(kArenas, 100 * kMiB).status();
    ledger.CountRequests(-count);
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_EQ(MemoryRetryTime(status).has_value(), count > 1);
  }
}

TEST_F(LedgerTest, OnlyWhatStaysThroughSecondsOfRestIsLasting) {
  const WaitingLine::Time start;
  const auto probe = [] { return CheckCouldFit(kArenas, 100 * kMiB); };
  resident = left + 80 * kMiB;
  ledger.Tend(start);
  ledger.Tend(start + Ledger::kIdleTime / 2);
  EXPECT_TRUE(probe().ok());
  EXPECT_TRUE(LoadInProgress().Run(probe).ok());
  ledger.Tend(start + Ledger::kIdleTime);
  EXPECT_FALSE(probe().ok());
  resident = left;
  ledger.Tend(start + Ledger::kIdleTime);
  EXPECT_TRUE(probe().ok());
}

TEST_F(LedgerTest, ALoadThatTheBuffersOfRequestsBlockGetsAHint) {
  ASSERT_TRUE(ledger.TakeNow(kRequests, 20 * kMiB).ok());
  resident = left + 100 * kMiB;
  ledger.Tend({});
  EXPECT_TRUE(MemoryRetryTime(LoadInProgress().Run(
      [] { return AllocateAligned(100 * kMiB).status(); })));
  ledger.Release(kRequests, 20 * kMiB);
}

TEST_F(LedgerTest, CountsWhatIsResidentAndNotReserved) {
  resident = left + 50 * kMiB;
  ledger.Tend({});
  EXPECT_EQ(ledger.used(kOther), 50 * kMiB);
  // An arena that is not written yet hides none of it.
  const auto run = [&] {
    ASSIGN_OR_RETURN(const auto arena, ReserveMemory(kArenas, 80 * kMiB));
    ledger.Tend({});
    EXPECT_GE(ledger.used(kOther), 50 * kMiB);
    resident += 100 * kMiB;
    ledger.Tend({});
    EXPECT_EQ(ledger.used(kOther), 70 * kMiB);
    return absl::OkStatus();
  };
  EXPECT_TRUE(MemoryScope::Run(run).ok());
}

TEST_F(LedgerTest, StopsALoadOfManySmallBlocks) {
  Control control([] {
    EXPECT_FALSE(MemoryScope::CoversHeap());
    return absl::OkStatus();
  });
  const RunScope scope(&control);
  const absl::Status status = LoadInProgress().Run([&] {
    for (; resident < left + 1000 * kMiB; resident += 64 << 10) {
      RETURN_IF_ERROR(MemoryScope::ReserveHeap(64 << 10).status());
      RETURN_IF_ERROR(Checkpoint());
    }
    return absl::OkStatus();
  });
  EXPECT_THAT(std::string(status.message()),
              testing::ContainsRegex("at least 1[45]. MiB.*leaves 1[45]. MiB"));
  EXPECT_LT(resident, left + 160 * kMiB);
}

}  // namespace
}  // namespace inferry
