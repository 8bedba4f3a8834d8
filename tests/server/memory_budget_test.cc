#include "server/base/memory_budget.h"

#include <atomic>
#include <thread>
#include <vector>

#include "engine/base/status.h"
#include "gtest/gtest.h"
#include "server/admission/limits.h"
#include "server/base/overload.h"

namespace inferry {
namespace {

TEST(MemoryBudgetTest, KeepsAQuarterForAdmittedRequests) {
  MemoryBudget budget(100);
  MemoryCharge first(budget);
  {
    MemoryCharge second(budget);
    EXPECT_TRUE(first.Admit(70).ok());
    EXPECT_TRUE(OverloadOf(second.Admit(6)));
    EXPECT_TRUE(OverloadOf(budget.CheckRoom(6)));
    EXPECT_TRUE(second.Admit(5).ok());
    EXPECT_TRUE(second.Grow(25).ok());
    EXPECT_TRUE(OverloadOf(first.Grow(1)));
    EXPECT_TRUE(first.Admit(60).ok());  // It may always shrink.
    EXPECT_EQ(budget.used(), 90);
  }
  EXPECT_EQ(budget.used(), 60);
}

TEST(MemoryBudgetTest, GivesNoRetryHintForWhatCanNeverFit) {
  MemoryBudget budget(100);
  MemoryCharge charge(budget);
  charge.Set(1);
  for (const absl::Status& status :
       {charge.Admit(76), charge.Grow(100), charge.Grow(SIZE_MAX)}) {
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_FALSE(OverloadOf(status));
  }
  EXPECT_EQ(budget.used(), 1);
}

TEST(MemoryBudgetTest, LoansTakeTurns) {
  MemoryBudget budget(100);
  std::atomic<int> done = 0;
  const auto work = [&] {
    EXPECT_EQ(budget.used(), 60);
    std::this_thread::yield();
    ++done;
    return absl::OkStatus();
  };
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i) EXPECT_TRUE(budget.Lend(60, work).ok());
      });
    }
  }
  EXPECT_EQ(done, 200);
  MemoryCharge reply(budget);
  reply.Set(50);
  EXPECT_TRUE(OverloadOf(budget.Lend(60, work)));  // Nobody to wait for.
}

TEST(OverloadedTest, SurvivesAnnotationWithItsHintRoundedUp) {
  const std::optional<Overload> overload = OverloadOf(Annotate(
      Overloaded(Overload::kCalls, "full", std::chrono::microseconds(1200)),
      "here"));
  EXPECT_EQ(overload.value_or(Overload()).reason, Overload::kCalls);
  EXPECT_EQ(overload.value_or(Overload()).retry_after.count(), 2);
}

TEST(LimitsTest, FitASmallContainer) {
  Limits limits;
  limits.Complete(size_t{512} << 20, 1024);
  EXPECT_EQ(limits.memory_budget, 128 << 20);
  EXPECT_EQ(limits.max_request_bytes, 64 << 20);
  EXPECT_EQ(limits.grpc_allowance(), 128 << 20);
  EXPECT_EQ(limits.max_http_connections, 256);
}

TEST(LimitsTest, LeaveEachPortItsShareOfTheOpenFiles) {
  for (const size_t files : {64, 256, 1024, 4096, 1 << 20}) {
    Limits limits;
    limits.Complete(size_t{512} << 20, files);
    EXPECT_GE(limits.grpc_ceiling, files / 2);
    EXPECT_GE(limits.http_ceiling - limits.grpc_ceiling,
              limits.max_http_connections + limits.standing_room);
    EXPECT_GE(limits.metrics_ceiling - limits.http_ceiling,
              limits.standing_room);
    EXPECT_GE(files - limits.metrics_ceiling, 8);
  }
}

}  // namespace
}  // namespace inferry
