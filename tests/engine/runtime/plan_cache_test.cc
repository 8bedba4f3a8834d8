#include "engine/runtime/plan_cache.h"

#include <barrier>
#include <memory>
#include <thread>

#include "engine/parallel/spare_thread.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

constexpr size_t kBound = 1 << 20;
constexpr int64_t kMoreThanFit = 10000;

void Offer(PlanCache& cache, const PlanCache::Key& key) {
  const Program program;
  SymbolValues symbols;
  const auto admit = [](const Plan&) { return absl::OkStatus(); };
  cache.Add(key,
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
  for (int64_t size = first; size < first + count; ++size) Offer(cache, {size});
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

TEST(PlanCache, TakesASpareThreadsPlansUpToItsBound) {
  PlanCache cache(kBound);
  OfferAsSpare(cache, 0, kMoreThanFit);
  EXPECT_NEAR(cache.bytes(), kBound, 1000);
}

TEST(PlanCache, AFullCacheTakesASpareThreadsPlansTheSecondTimeAndNotForGood) {
  PlanCache cache(kBound);
  OfferAll(cache, 0, kMoreThanFit);
  OfferAsSpare(cache, -400, 400);
  EXPECT_EQ(CountKept(cache, -400, 400), 0);
  OfferAsSpare(cache, -400, 400);
  EXPECT_EQ(CountKept(cache, -400, 400), 400);
  EXPECT_LE(cache.bytes(), kBound);
  OfferAll(cache, kMoreThanFit, kMoreThanFit);
  EXPECT_EQ(CountKept(cache, -400, 400), 0);
}

TEST(PlanCache, AThreadLeavesTheRoomThatAnotherHasFreed) {
  // A long key makes a large entry.
  const PlanCache::Key large(1000, -1);
  PlanCache cache(kBound);
  Offer(cache, large);
  std::barrier turn(2);
  const std::jthread other([&] {
    OfferAll(cache, 0, kMoreThanFit);
    turn.arrive_and_wait();
    turn.arrive_and_wait();
    OfferAll(cache, -200, 100);
    turn.arrive_and_wait();
  });
  turn.arrive_and_wait();
  const size_t full = cache.bytes();

  Offer(cache, {-1});
  EXPECT_EQ(cache.Find(large), nullptr);
  const size_t with_room = cache.bytes();
  turn.arrive_and_wait();
  turn.arrive_and_wait();
  EXPECT_EQ(cache.bytes(), with_room);
  OfferAll(cache, -100, 100);
  EXPECT_NEAR(cache.bytes(), full, 1000);
}

}  // namespace
}  // namespace inferry
