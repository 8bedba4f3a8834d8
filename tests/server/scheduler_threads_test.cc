// The scheduler on real threads. This is the test to run under ThreadSanitizer.

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "engine/parallel/thread_pool.h"
#include "gtest/gtest.h"
#include "server/scheduling/pool_workers.h"
#include "server/scheduling/scheduler.h"
#include "tests/server/fakes.h"

namespace inferry {
namespace {

constexpr int kClients = 6;
constexpr int kJobsPerClient = 150;

struct Sent {
  Values input;
  std::atomic<bool> cancelled = false;
  Outcome outcome;
};

void SendJobs(int seed, Scheduler& scheduler, ModelQueue& queue,
              std::vector<Sent>& jobs) {
  std::mt19937 random(seed);
  for (Sent& sent : jobs) {
    sent.input.resize(random() % 5 == 0 ? 1 + random() % 100 : 1);
    for (int64_t& value : sent.input) value = random() % 1000;
    if (random() % 10 == 0) sent.input.back() = -1;
    sent.outcome.values.resize(sent.input.size());
    Job job = JobFor(SourceOfRows({RowsOf(sent.input)}), sent.outcome);
    job.caller.cancelled = [&sent] { return sent.cancelled.load(); };
    scheduler.Submit(queue, std::move(job));
    sent.cancelled = random() % 10 == 0;
  }
}

void ExpectItsOwnOutcome(const Sent& sent) {
  ASSERT_EQ(sent.outcome.finishes.size(), 1);
  const absl::Status& status = sent.outcome.finishes[0];
  if (sent.cancelled && absl::IsCancelled(status)) return;
  if (sent.input.back() < 0) {
    EXPECT_EQ(status, Invalid("negative: -1"));
    return;
  }
  Values expected = sent.input;
  for (int64_t& value : expected) value *= 10;
  EXPECT_EQ(status, absl::OkStatus());
  EXPECT_EQ(sent.outcome.values, expected);
}

TEST(SchedulerThreadsTest, FinishesEveryJobOnceWithItsOwnAnswer) {
  const std::unique_ptr<ThreadPool> pool = *ThreadPool::Create(3);
  PoolWorkers workers(*pool);
  std::array<FakeEngine, 2> engines;
  Scheduler scheduler(workers);
  const std::array queues = {
      &AddQueue(scheduler, engines[0]),
      &AddQueue(scheduler, engines[1], std::chrono::microseconds(1))};
  std::vector<std::vector<Sent>> sent(kClients);
  {
    std::vector<std::jthread> clients;
    for (int i = 0; i < kClients; ++i) {
      sent[i] = std::vector<Sent>(kJobsPerClient);
      clients.emplace_back(
          [&, i] { SendJobs(i, scheduler, *queues[i % 2], sent[i]); });
    }
  }
  scheduler.Drain();
  for (const std::vector<Sent>& jobs : sent) {
    for (const Sent& job : jobs) ExpectItsOwnOutcome(job);
  }
}

// The long run ends only once the short jobs have, which share its one worker.
TEST(SchedulerThreadsTest, ShortJobsOvertakeALongRunThatIsThenStopped) {
  const std::unique_ptr<ThreadPool> pool = *ThreadPool::Create(1);
  const std::unique_ptr<ThreadPool> spare_threads =
      *ThreadPool::Create(2, ThreadPool::Idling::kSleep);
  PoolWorkers workers(*pool);
  PoolWorkers spares(*spare_threads, *pool);
  FakeEngine endless;
  FakeEngine quick;
  std::atomic<bool> has_started = false;
  endless.during_run = [&] {
    has_started = true;
    while (Checkpoint().ok()) std::this_thread::yield();
  };
  Scheduler scheduler(workers, {.spares = &spares});
  ModelQueue& quick_queue = AddQueue(scheduler, quick);
  Sent held = {.input = {1}, .outcome = {Values(1)}};
  Job job = JobFor(SourceOfRows({RowsOf({1})}), held.outcome);
  job.caller.cancelled = [&] { return held.cancelled.load(); };
  scheduler.Submit(AddQueue(scheduler, endless), std::move(job));
  while (!has_started) std::this_thread::yield();

  for (int64_t i = 0; i < 100; ++i) {
    Outcome outcome = {Values(1)};
    std::atomic<bool> is_done = false;
    job = JobFor(SourceOfRows({RowsOf({i})}), outcome);
    job.finish = [&](const absl::Status& /*status*/) { is_done = true; };
    scheduler.Submit(quick_queue, std::move(job));
    while (!is_done) std::this_thread::yield();
    EXPECT_EQ(outcome.values, Values{10 * i});
  }
  held.cancelled = true;
  scheduler.Drain();
  EXPECT_EQ(held.outcome.finishes, std::vector{CancelledByCaller()});
}

}  // namespace
}  // namespace inferry
