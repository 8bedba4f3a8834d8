#include "engine/runtime/plan_cache.h"

#include <memory>
#include <thread>

#include "engine/parallel/spare_thread.h"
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

void OfferAsSpare(PlanCache& cache, int64_t first, int64_t count) {
  std::jthread([&] {
    MarkAsSpareThread();
    OfferAll(cache, first, count);
  }).join();
}

TEST(PlanCache, KeepsASpareThreadsPlansWhileThereIsRoom) {
  PlanCache cache(kBound);
  OfferAsSpare(cache, 0, 20);
  EXPECT_EQ(CountKept(cache, 0, 20), 20);
}

TEST(PlanCache, ABurstOnASpareThreadDisplacesFewPlansAndNotForGood) {
  PlanCache cache(kBound);
  OfferAll(cache, 0, kMoreThanFit);
  OfferAsSpare(cache, -400, 400);
  EXPECT_LT(CountKept(cache, -400, 400), 100);
  OfferAll(cache, kMoreThanFit, kMoreThanFit);
  EXPECT_EQ(CountKept(cache, -400, 400), 0);
}

TEST(PlanCache, SizesThatKeepComingToASpareThreadAllGetIn) {
  constexpr int64_t kSizes = 320;
  PlanCache cache(kBound);
  OfferAll(cache, 0, kMoreThanFit);
  std::jthread([&] {
    MarkAsSpareThread();
    for (int round = 0; round < 500; ++round) {
      for (int64_t size = -kSizes; size < 0; ++size) {
        if (cache.Find({size}) == nullptr) Offer(cache, size);
      }
    }
  }).join();
  EXPECT_EQ(CountKept(cache, -kSizes, kSizes), kSizes);
  EXPECT_LE(cache.bytes(), kBound);
}

}  // namespace
}  // namespace inferry
