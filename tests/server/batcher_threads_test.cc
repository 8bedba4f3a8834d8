// The batcher on real threads. This is the test to run under ThreadSanitizer.

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "engine/parallel/thread_pool.h"
#include "gtest/gtest.h"
#include "server/batching/batcher.h"
#include "server/batching/pool_workers.h"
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

void SendJobs(int seed, Batcher& batcher, Batcher::Queue& queue,
              std::vector<Sent>& jobs) {
  std::mt19937 random(seed);
  for (Sent& sent : jobs) {
    sent.input.resize(random() % 5 == 0 ? 1 + random() % 100 : 1);
    for (int64_t& value : sent.input) value = random() % 1000;
    if (random() % 10 == 0) sent.input.back() = -1;
    sent.outcome.values.resize(sent.input.size());
    Job job = JobFor(SourceOfRows({RowsOf(sent.input)}), sent.outcome);
    job.caller.cancelled = [&sent] { return sent.cancelled.load(); };
    batcher.Submit(queue, std::move(job));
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

TEST(BatcherThreadsTest, FinishesEveryJobOnceWithItsOwnAnswer) {
  const std::unique_ptr<ThreadPool> pool = *ThreadPool::Create(3);
  PoolWorkers workers(*pool);
  std::array<FakeEngine, 2> engines;
  Batcher batcher(workers);
  const std::array queues = {
      &batcher.AddQueue(engines[0]),
      &batcher.AddQueue(engines[1], std::chrono::microseconds(1))};
  std::vector<std::vector<Sent>> sent(kClients);
  {
    std::vector<std::jthread> clients;
    for (int i = 0; i < kClients; ++i) {
      sent[i] = std::vector<Sent>(kJobsPerClient);
      clients.emplace_back(
          [&, i] { SendJobs(i, batcher, *queues[i % 2], sent[i]); });
    }
  }
  batcher.Drain();
  for (const std::vector<Sent>& jobs : sent) {
    for (const Sent& job : jobs) ExpectItsOwnOutcome(job);
  }
}

}  // namespace
}  // namespace inferry
