#include "engine/parallel/thread_pool.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/parallel/team.h"
#include "engine/parallel/workers.h"

namespace inferry {

ThreadPool::ThreadPool(Idling idling, int cpus, int widest_team)
    : widest_team_(widest_team),
      workers_(
          std::make_unique<parallel::Workers>(idling == Idling::kSpin, cpus)) {}
ThreadPool::~ThreadPool() = default;

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(
    int threads, Idling idling, std::span<const NumaNode> nodes) {
  if (threads < 1 || threads > kMaxThreads) {
    return Invalid("the number of threads must be from 1 to ", kMaxThreads,
                   ", not ", threads);
  }
  int cpus = nodes.empty() ? threads : 0;
  for (const NumaNode& node : nodes) cpus += static_cast<int>(node.cpus.size());
  const ThreadLayout layout = PlaceThreads(threads, nodes);
  std::unique_ptr<ThreadPool> pool(
      new ThreadPool(idling, cpus, layout.widest_team));
  RETURN_IF_ERROR(Annotate(CatchExceptions([&] {
                             pool->workers_->Start(layout.homes);
                             return absl::OkStatus();
                           }),
                           "cannot start threads"));
  return pool;
}

int ThreadPool::size() const { return workers_->size(); }

void ThreadPool::Schedule(std::function<void()> job) {
  workers_->Schedule(std::move(job));
}

void ThreadPool::ParallelFor(int64_t count, int width,
                             absl::FunctionRef<void(int64_t)> body) {
  Team(*this, width).ParallelFor(count, body);
}

}  // namespace inferry
