// The engine's threads: one pool serves every model and picture decoding.

#ifndef ENGINE_PARALLEL_THREAD_POOL_H_
#define ENGINE_PARALLEL_THREAD_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/parallel/topology.h"

namespace inferry {
namespace parallel {
class Workers;
}  // namespace parallel

// Thread-safe. Jobs and loop bodies must not throw.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  // What a worker does when it runs out of work.
  enum class Idling : uint8_t {
    kSpin,   // Spins briefly, then sleeps, so that it catches the next step.
    kSleep,  // Sleeps at once: for threads that have no core of their own.
  };

  // The threads are placed on `nodes`, or with none are taken to have a core
  // each. Every worker takes jobs, but one helps a Team, or spins, only while
  // the nodes have a CPU for all that are at work.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(
      int threads, Idling idling = Idling::kSpin,
      std::span<const NumaNode> nodes = {});

  // Finishes the jobs already scheduled, then joins the workers.
  ~ThreadPool();

  int size() const;
  int widest_team() const { return widest_team_; }

  // Runs `job` on a worker, in order of arrival and under no RunControl. Never
  // blocks.
  void Schedule(std::function<void()> job);

  // The only loop of a Team of `width`.
  void ParallelFor(int64_t count, int width,
                   absl::FunctionRef<void(int64_t)> body);

 private:
  friend class Team;

  ThreadPool(Idling idling, int cpus, int widest_team);

  const int widest_team_;
  std::unique_ptr<parallel::Workers> workers_;
};

}  // namespace inferry

#endif  // ENGINE_PARALLEL_THREAD_POOL_H_
