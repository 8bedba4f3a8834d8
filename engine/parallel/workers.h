// The threads behind a ThreadPool: how they take jobs, join teams and sleep.
// Only this folder uses it.

#ifndef ENGINE_PARALLEL_WORKERS_H_
#define ENGINE_PARALLEL_WORKERS_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/parallel/task_board.h"
#include "engine/parallel/topology.h"

namespace inferry::parallel {

// What a team shares with its helpers, who may hold it after the team has gone.
struct Crew {
  explicit Crew(int seats) : board(seats), taken(seats) { taken[0] = true; }

  bool WantsHelpIn(size_t group) const {
    return home == group && helpers < wanted && !rests;
  }

  TaskBoard board;
  // A helper found nothing to do and left. No other comes until the next loop.
  std::atomic<bool> rests = false;
  // The workers' mutex guards these. Only the owner writes the first two.
  int wanted = 0;
  size_t home = 0;
  int helpers = 0;
  std::vector<bool> taken;  // By seat. The owner has the first.
};

// Thread-safe.
class Workers {
 public:
  Workers(bool spins, int cores) : spins_(spins), cores_(cores) {}
  ~Workers();

  // Call it once. Throws if a thread cannot start.
  void Start(const std::vector<Home>& homes);

  int size() const { return static_cast<int>(threads_.size()); }

  void Schedule(std::function<void()> job);

  // For the crew's owner, once it has posted a loop. It takes the mutex only if
  // it needs more helpers than it has asked for, or some have left.
  void Recruit(const std::shared_ptr<Crew>& crew, int helpers);
  void Dismiss(const std::shared_ptr<Crew>& crew);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // The workers of one Home.
  struct Group {
    std::vector<int> cpus;
    std::condition_variable wake;
    int searching = 0;  // Awake, and with nothing to do.
    int sleeping = 0;
  };

  Lock Acquire();
  size_t HomeOfCaller() const;
  void Post(Lock lock, size_t home, int helpers);
  void Recount();
  void AddSearching(size_t home, int change);
  void WakeStandIn(size_t home, const Crew* taken);

  void Serve(size_t home);
  void RunJob(size_t home, Lock& lock);
  bool Help(std::shared_ptr<Crew> crew, Lock& lock);
  void AwaitPost(size_t home, bool spins, Lock& lock);

  // Whether helpers must leave their teams: some job has no free worker, or
  // more are at work than there are cores. On a line apart from the mutex.
  alignas(64) std::atomic<bool> recall_ = false;
  const bool spins_;
  const int cores_;
  std::vector<std::thread> threads_;

  alignas(64) std::mutex mutex_;
  std::deque<Group> groups_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::shared_ptr<Crew>> crews_;  // The oldest first.
  std::atomic<uint64_t> posts_ = 0;
  // Of all groups.
  int searching_ = 0;
  int sleeping_ = 0;
  int working_ = 0;
  bool stopping_ = false;
};

}  // namespace inferry::parallel

#endif  // ENGINE_PARALLEL_WORKERS_H_
