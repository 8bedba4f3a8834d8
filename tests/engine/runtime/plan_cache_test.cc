#include "engine/runtime/plan_cache.h"

#include <memory>
#include <thread>

#include "gtest/gtest.h"

namespace inferry {
namespace {

constexpr size_t kBound = 1 << 16;
constexpr int64_t kMoreThanFit = 1000;

void Offer(PlanCache& cache, int64_t size) {
  const Program program;
  SymbolValues symbols;
  const auto admit = [](const Plan&) { return absl::OkStatus(); };
  cache.Add({size},
            std::make_shared<Plan>(
                Plan::Create(program, Segment(), {}, symbols, admit).value()));
}

bool Keeps(PlanCache& cache, int64_t size) {
  Offer(cache, size);
  return cache.Find({size}) != nullptr;
}

TEST(PlanCache, KeepsAnyThreadsPlanWhileThereIsRoom) {
  PlanCache cache(kBound);
  for (const int64_t size : {1, 2, 3}) Offer(cache, size);
  std::jthread([&] { EXPECT_TRUE(Keeps(cache, 4)); }).join();
}

TEST(PlanCache, ReplacesAnotherThreadsPlanOnlyForSizesThatComeAgain) {
  PlanCache cache(kBound);
  for (int64_t size = 0; size < kMoreThanFit; ++size)
    ASSERT_TRUE(Keeps(cache, size));
  std::jthread([&] {
    for (int64_t size = -kMoreThanFit; size < 0; ++size)
      ASSERT_FALSE(Keeps(cache, size));
    EXPECT_TRUE(Keeps(cache, -1));
  }).join();
  EXPECT_LE(cache.bytes(), kBound);
}

}  // namespace
}  // namespace inferry
