#include "engine/runtime/plan_cache.h"

#include <memory>
#include <thread>

#include "gtest/gtest.h"

namespace inferry {
namespace {

constexpr size_t kBound = 1 << 20;
constexpr int64_t kMoreThanFit = 10000;

void Offer(PlanCache& cache, int64_t size) {
  const Program program;
  SymbolValues symbols;
  const auto admit = [](const Plan&) { return absl::OkStatus(); };
  cache.Add({size},
            std::make_shared<Plan>(
                Plan::Create(program, Segment(), {}, symbols, admit).value()));
}

// Those from `first` on that it has.
int64_t CountKept(PlanCache& cache, int64_t first, int64_t count) {
  int64_t kept = 0;
  for (int64_t size = first; size < first + count; ++size)
    kept += cache.Find({size}) != nullptr ? 1 : 0;
  return kept;
}

void OfferAll(PlanCache& cache, int64_t first, int64_t count) {
  for (int64_t size = first; size < first + count; ++size) Offer(cache, size);
}

TEST(PlanCache, AThreadReplacesItsOwnOldestPlans) {
  PlanCache cache(kBound);
  std::jthread([&] { OfferAll(cache, -100, 100); }).join();
  OfferAll(cache, 0, kMoreThanFit);
  EXPECT_LE(cache.bytes(), kBound);
  EXPECT_EQ(CountKept(cache, -100, 100), 100);
  EXPECT_EQ(CountKept(cache, 0, 100), 0);
  EXPECT_EQ(CountKept(cache, kMoreThanFit - 100, 100), 100);
}

}  // namespace
}  // namespace inferry
