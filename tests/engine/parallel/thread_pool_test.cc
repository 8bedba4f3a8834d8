#include "engine/parallel/thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "engine/base/checkpoint.h"
#include "gtest/gtest.h"
#include "tests/engine/parallel/thread_state.h"
#include "tests/engine/support/stops.h"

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

TEST(ThreadPool, LendsNoHelperWhileJobsFillItsCores) {
  const auto pool = *ThreadPool::Create(8, ThreadPool::Idling::kSpin,
                                        std::vector<NumaNode>{{{0, 1}, 2}});
  std::latch started(3);
  std::latch ended(3);
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  for (int job = 0; job < 3; ++job) {
    pool->Schedule([&, released] {
      started.count_down();
      released.wait();
      ended.count_down();
    });
  }
  started.wait();
  std::atomic<int> helped = 0;
  const std::thread::id caller = std::this_thread::get_id();
  pool->ParallelFor(20'000, 8, [&](int64_t) {
    helped += std::this_thread::get_id() != caller ? 1 : 0;
    std::this_thread::yield();
  });
  EXPECT_EQ(helped, 0);
  release.set_value();
  ended.wait();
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

constexpr int kManyThreads = 70;

TEST(ThreadPool, UsesEveryOneOfManyThreads) {
  for (const auto idling :
       {ThreadPool::Idling::kSpin, ThreadPool::Idling::kSleep}) {
    const auto pool = *ThreadPool::Create(kManyThreads, idling);
    for (int round = 0; round < 3; ++round) {
      std::latch together(kManyThreads);
      std::vector<int> visits(kManyThreads);
      pool->ParallelFor(kManyThreads, kManyThreads, [&](int64_t i) {
        ++visits[i];
        together.arrive_and_wait();
      });
      ASSERT_EQ(visits, std::vector<int>(kManyThreads, 1));
    }
  }
}

TEST(ThreadPool, KeepsToTheWidthWhileJobsDrawHelpersAway) {
  for (const int threads : {2, 9, kManyThreads}) {
    std::atomic<int> jobs = 0;
    std::atomic<int> visited = 0;
    auto pool = *ThreadPool::Create(threads, ThreadPool::Idling::kSleep);
    const auto loops = [&] {
      for (int round = 0; round < 20; ++round) {
        const int width = 1 + round * 7 % threads;
        std::vector<int> visits(round * 11);
        std::atomic<int> inside = 0;
        pool->ParallelFor(std::ssize(visits), width, [&](int64_t i) {
          EXPECT_LE(++inside, width);
          ++visits[i];
          ++visited;
          pool->Schedule([&] { ++jobs; });
          --inside;
        });
        ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
      }
    };
    {
      const std::jthread second(loops);
      const std::jthread third(loops);
      loops();
    }
    pool = nullptr;
    EXPECT_EQ(jobs, visited);
  }
}

TEST(ThreadPool, AHelperLeavesALoopForAJobAndComesBack) {
  // What the helper does, in order: a task is 't', and the job 'J'.
  std::string events;
  std::latch helper_is_done(1);
  std::promise<void> finished;
  const auto pool = *ThreadPool::Create(2);
  pool->Schedule([&] {
    const auto owner = std::this_thread::get_id();
    pool->ParallelFor(10, 2, [&](int64_t /*index*/) {
      if (std::this_thread::get_id() == owner) return helper_is_done.wait();
      events += 't';
      if (events == "tt") pool->Schedule([&] { events += 'J'; });
      if (events.size() == 5) helper_is_done.count_down();
    });
    finished.set_value();
  });
  finished.get_future().wait();
  EXPECT_EQ(events.substr(0, 5), "ttJtt");
}

TEST(ThreadPool, HelpersAreUnderTheCallersControlAndJobsUnderNone) {
  std::promise<RunControl*> seen;
  const auto pool = *ThreadPool::Create(8);
  const auto expect_control = [&](const RunControl* control) {
    std::latch together(8);
    pool->ParallelFor(8, 8, [&](int64_t /*index*/) {
      EXPECT_EQ(RunScope::Current(), control);
      together.arrive_and_wait();
    });
  };
  {
    // Even a stopped run has every index visited.
    const test::StopAfter stop(0);
    expect_control(&stop);
    pool->Schedule([&] { seen.set_value(RunScope::Current()); });
    EXPECT_EQ(seen.get_future().get(), nullptr);
  }
  expect_control(nullptr);
}

TEST(ThreadPool, ACallerSleepsWhileAHelperIsInALongTask) {
  const auto pool = *ThreadPool::Create(2);
  const pid_t owner = gettid();
  std::atomic<bool> helper_started = false;
  std::atomic<bool> owner_ended = false;
  pool->ParallelFor(2, 2, [&](int64_t /*index*/) {
    if (gettid() == owner) {
      while (!helper_started) std::this_thread::yield();
      owner_ended = true;
      return;
    }
    helper_started = true;
    while (!owner_ended) std::this_thread::yield();
    EXPECT_TRUE(test::FallsAsleep(owner));
  });
}

TEST(ThreadPool, RefusesABadSize) {
  EXPECT_FALSE(ThreadPool::Create(0).ok());
  EXPECT_FALSE(ThreadPool::Create(ThreadPool::kMaxThreads + 1).ok());
}

}  // namespace
}  // namespace inferry
