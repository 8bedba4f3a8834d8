#include "engine/parallel/team.h"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <future>
#include <latch>
#include <random>
#include <thread>
#include <vector>

#include "engine/parallel/cpu_budget.h"
#include "gtest/gtest.h"
#include "tests/engine/parallel/thread_state.h"

namespace inferry {
namespace {

// Each loop reads what other threads wrote in the one before.
TEST(Team, EachLoopSeesAllOfTheLastWhileJobsDrawHelpersAway) {
  for (const auto idling :
       {ThreadPool::Idling::kSpin, ThreadPool::Idling::kSleep}) {
    std::atomic<int> jobs = 0;
    int scheduled = 0;
    auto pool = *ThreadPool::Create(5, idling);
    std::mt19937 random(1);
    for (int run = 0; run < 40; ++run) {
      Team team(*pool, 1 + run % 6);
      std::vector<int> last = {0};
      for (int step = 1; step <= 30; ++step) {
        std::vector<int> next(1 + random() % 40);
        team.ParallelFor(std::ssize(next), [&](int64_t i) {
          next[i] += last[(i * 7 + step) % last.size()] + 1;
        });
        ASSERT_EQ(next, std::vector<int>(next.size(), step));
        last = std::move(next);
        if (random() % 4 == 0) {
          ++scheduled;
          pool->Schedule([&] { ++jobs; });
        }
      }
    }
    pool = nullptr;
    EXPECT_EQ(jobs, scheduled);
  }
}

TEST(Team, AHelperSleepsWhileNoLoopComesAndReturnsForTheNext) {
  const auto pool = *ThreadPool::Create(2);
  Team team(*pool, 2);
  const pid_t owner = gettid();
  for (int round = 0; round < 3; ++round) {
    pid_t helper = 0;
    std::latch together(2);
    team.ParallelFor(2, [&](int64_t /*index*/) {
      if (gettid() != owner) helper = gettid();
      together.arrive_and_wait();
    });
    ASSERT_TRUE(test::FallsAsleep(helper));
  }
}

TEST(Team, ALoopInsideALoopStaysOnItsThread) {
  const auto pool = *ThreadPool::Create(3);
  Team team(*pool, 3);
  std::atomic<int> visits = 0;
  std::latch together(3);
  team.ParallelFor(3, [&](int64_t /*index*/) {
    together.arrive_and_wait();
    const pid_t outer = gettid();
    team.ParallelFor(50, [&](int64_t /*index*/) {
      EXPECT_EQ(gettid(), outer);
      ++visits;
    });
  });
  EXPECT_EQ(visits, 150);
}

// A simulation: each of two CPUs is taken for a node of four cores.
TEST(Team, KeepsToItsOwnersNode) {
  const std::vector<int> cpus = AllowedCpus();
  if (cpus.size() < 2) GTEST_SKIP() << "needs two CPUs";
  const std::vector<NumaNode> nodes = {{std::vector<int>(4, cpus[0]), 4},
                                       {std::vector<int>(4, cpus[1]), 4}};
  const auto pool = *ThreadPool::Create(8, ThreadPool::Idling::kSleep, nodes);
  for (int round = 0; round < 10; ++round) {
    std::promise<void> ended;
    pool->Schedule([&] {
      {
        Team team(*pool, 8);
        EXPECT_EQ(team.width(), 4);
        const int owners_cpu = sched_getcpu();
        std::latch together(4);
        team.ParallelFor(4, [&](int64_t /*index*/) {
          EXPECT_EQ(sched_getcpu(), owners_cpu);
          together.arrive_and_wait();
        });
      }
      ended.set_value();
    });
    ended.get_future().wait();
  }
}

TEST(TaskLog, HoldsTheTasksOfEachSharedLoop) {
  const auto pool = *ThreadPool::Create(4);
  Team team(*pool, 4);
  const TaskLog log;
  const pid_t owner = gettid();
  int visits = 0;
  for (const int count : {5, 1, 9}) {
    team.ParallelFor(count, [&](int64_t /*index*/) {
      EXPECT_EQ(gettid(), owner);
      ++visits;
    });
  }
  EXPECT_EQ(visits, 15);
  ASSERT_EQ(log.loops().size(), 2);
  EXPECT_EQ(log.loops()[0].tasks.size(), 5);
  EXPECT_EQ(log.loops()[1].tasks.size(), 9);
}

}  // namespace
}  // namespace inferry
