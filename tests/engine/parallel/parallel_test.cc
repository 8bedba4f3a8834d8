#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "engine/parallel/thread_pool.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(ThreadPool, VisitsEachIndexOnceOnAtMostWidthThreads) {
  const auto pool = *ThreadPool::Create(4);
  for (int round = 0; round < 500; ++round) {
    const int width = 1 + round % 4;
    std::vector<int> visits(round % 37);
    std::mutex mutex;
    std::set<std::thread::id> threads;
    pool->ParallelFor(std::ssize(visits), width, [&](int64_t i) {
      const std::scoped_lock lock(mutex);
      ++visits[i];
      threads.insert(std::this_thread::get_id());
    });
    ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
    ASSERT_LE(threads.size(), width);
  }
}

TEST(ThreadPool, FinishesJobsWithNestedLoopsBeforeItEnds) {
  std::atomic<int> count = 0;
  {
    const auto owner = *ThreadPool::Create(3);
    ThreadPool* pool = owner.get();
    for (int job = 0; job < 50; ++job) {
      pool->Schedule([&count, pool] {
        pool->ParallelFor(4, 3, [&](int64_t) {
          pool->ParallelFor(5, 3, [&](int64_t) { ++count; });
        });
      });
    }
  }
  EXPECT_EQ(count, 50 * 4 * 5);
}

TEST(ThreadPool, RefusesABadSize) {
  EXPECT_FALSE(ThreadPool::Create(0).ok());
  EXPECT_FALSE(ThreadPool::Create(ThreadPool::kMaxThreads + 1).ok());
}

}  // namespace
}  // namespace inferry
