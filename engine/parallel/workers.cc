#include "engine/parallel/workers.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "engine/parallel/spin.h"

namespace inferry::parallel {
namespace {

// Where the kernel refuses, the thread only runs less near its team.
void BindCallerTo(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t mask = {};
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof(mask), &mask);
}

}  // namespace

Workers::~Workers() {
  {
    const Lock lock = Acquire();
    stopping_ = true;
    ++posts_;
  }
  for (Group& group : groups_) group.wake.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::Start(const std::vector<Home>& homes) {
  for (const Home& home : homes) groups_.emplace_back().cpus = home.cpus;
  for (size_t home = 0; home < homes.size(); ++home) {
    for (int i = 0; i < homes[home].threads; ++i)
      threads_.emplace_back([this, home] { Serve(home); });
  }
}

void Workers::Schedule(std::function<void()> job) {
  Lock lock = Acquire();
  jobs_.push_back(std::move(job));
  Recount();
  // There, its run will find the most helpers.
  const auto idlest = std::ranges::max_element(groups_, {}, &Group::sleeping);
  Post(std::move(lock), idlest - groups_.begin(), 0);
}

void Workers::Recruit(const std::shared_ptr<Crew>& crew, int helpers) {
  if (helpers <= crew->wanted && !crew->rests) return;
  Lock lock = Acquire();
  if (crew->wanted == 0) {
    crew->home = HomeOfCaller();
    crews_.push_back(crew);
  }
  crew->wanted = std::max(crew->wanted, helpers);
  crew->rests = false;
  Post(std::move(lock), crew->home, crew->wanted - crew->helpers);
}

void Workers::Dismiss(const std::shared_ptr<Crew>& crew) {
  {
    const Lock lock = Acquire();
    std::erase(crews_, crew);
  }
  crew->board.Close();
}

// The mutex is held for nanoseconds, so sleeping on it would cost more than the
// wait.
Workers::Lock Workers::Acquire() {
  Lock lock(mutex_, std::defer_lock);
  if (!SpinUntil([&] { return lock.try_lock(); })) lock.lock();
  return lock;
}

size_t Workers::HomeOfCaller() const {
  for (size_t home = 1; home < groups_.size(); ++home) {
    if (std::ranges::count(groups_[home].cpus, sched_getcpu()) > 0) return home;
  }
  return 0;
}

// Announces new work, waking only as many sleepers as it can use, and those of
// `home` first.
void Workers::Post(Lock lock, size_t home, int helpers) {
  int for_jobs = static_cast<int>(jobs_.size()) - searching_;
  const int still_searching = std::clamp(-for_jobs, 0, groups_[home].searching);
  int for_team = std::clamp(cores_ - working_, 0, helpers) - still_searching;
  absl::InlinedVector<Group*, 16> to_wake;
  for (size_t k = 0; k < groups_.size(); ++k, for_team = 0) {
    Group& group = groups_[(home + k) % groups_.size()];
    const int workers = std::clamp(for_jobs, 0, group.sleeping);
    for_jobs -= workers;
    to_wake.insert(to_wake.end(),
                   std::min(workers + std::max(for_team, 0), group.sleeping),
                   &group);
  }
  ++posts_;
  lock.unlock();
  for (Group* group : to_wake) group->wake.notify_one();
}

// Call it whenever the number of jobs or of free workers changes.
void Workers::Recount() {
  const bool recall =
      std::ssize(jobs_) > searching_ + sleeping_ || working_ > cores_;
  // Every helper reads its cache line after each task.
  if (recall_.load(std::memory_order_relaxed) != recall)
    recall_.store(recall, std::memory_order_relaxed);
}

void Workers::AddSearching(size_t home, int change) {
  groups_[home].searching += change;
  searching_ += change;
  working_ -= change;
  Recount();
}

// A crew may have counted on the searching worker that has just found other
// work than `taken`, which may be null.
void Workers::WakeStandIn(size_t home, const Crew* taken) {
  Group& group = groups_[home];
  if (group.searching > 0 || group.sleeping == 0 || working_ >= cores_ ||
      std::ranges::none_of(crews_, [&](const std::shared_ptr<Crew>& crew) {
        return crew.get() != taken && crew->WantsHelpIn(home);
      })) {
    return;
  }
  ++posts_;
  group.wake.notify_one();
}

void Workers::Serve(size_t home) {
  BindCallerTo(groups_[home].cpus);
  const auto wants_help = [home](const std::shared_ptr<Crew>& crew) {
    return crew->WantsHelpIn(home);
  };
  Lock lock = Acquire();
  ++working_;
  AddSearching(home, 1);
  for (bool has_spun = false;;) {
    if (!jobs_.empty()) {
      RunJob(home, lock);
      has_spun = false;
    } else if (const auto crew = std::ranges::find_if(crews_, wants_help);
               crew != crews_.end() && working_ < cores_) {
      has_spun = Help(*crew, lock);
    } else if (stopping_) {
      AddSearching(home, -1);
      --working_;
      return;
    } else {
      AwaitPost(home, spins_ && !std::exchange(has_spun, false), lock);
    }
  }
}

void Workers::RunJob(size_t home, Lock& lock) {
  std::function<void()> job = std::move(jobs_.front());
  jobs_.pop_front();
  AddSearching(home, -1);
  WakeStandIn(home, nullptr);
  lock.unlock();
  job();
  job = nullptr;  // Its captures may schedule more as they are destroyed.
  lock = Acquire();
  AddSearching(home, 1);
}

// Returns whether it left because no loop came. It holds `crew` itself, since
// the list lets go of it meanwhile.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
bool Workers::Help(std::shared_ptr<Crew> crew, Lock& lock) {
  const auto seat = static_cast<int>(
      std::find(crew->taken.begin(), crew->taken.end(), false) -
      crew->taken.begin());
  crew->taken[seat] = true;
  ++crew->helpers;
  AddSearching(crew->home, -1);
  WakeStandIn(crew->home, crew.get());
  TaskBoard& board = crew->board;
  int64_t seen = 0;
  const auto has_news = [&] {
    return board.loops() != seen || recall_.load(std::memory_order_relaxed);
  };
  bool is_idle = false;
  while (true) {
    lock.unlock();
    for (is_idle = false; !is_idle;) {
      seen = board.loops();
      if (seen == TaskBoard::kClosed || recall_.load(std::memory_order_relaxed))
        break;
      board.Work(seat, &recall_);
      is_idle = !(spins_ ? SpinUntil(has_news) : has_news());
    }
    lock = Acquire();
    if (!is_idle) break;
    // The owner posts and then looks at `rests`, so one of the two sees the
    // other.
    const bool rested = crew->rests.exchange(true);
    if (board.loops() == seen) break;
    crew->rests = rested;
  }
  crew->taken[seat] = false;
  --crew->helpers;
  AddSearching(crew->home, 1);
  return is_idle;
}

void Workers::AwaitPost(size_t home, bool spins, Lock& lock) {
  const uint64_t seen = posts_;
  const auto posted = [&] { return posts_ != seen; };
  if (spins && working_ + searching_ <= cores_) {
    lock.unlock();
    SpinUntil(posted);
    lock = Acquire();
  }
  Group& group = groups_[home];
  const auto add_sleeping = [&](int change) {
    group.searching -= change;
    searching_ -= change;
    group.sleeping += change;
    sleeping_ += change;
  };
  add_sleeping(1);
  group.wake.wait(lock, posted);
  add_sleeping(-1);
}

}  // namespace inferry::parallel
