#include "engine/parallel/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "engine/base/checkpoint.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

// Longer than the gap between two steps of a plan, and short enough that an
// idle server uses no CPU.
constexpr std::chrono::microseconds kSpinTime(300);

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Spins until `done` or for kSpinTime. Returns whether it was done.
template <typename Done>
bool SpinUntil(const Done& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
      Relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// One ParallelFor call. Each seat starts on its own stretch of the indices, so
// that successive loops give a thread the rows it has in cache, and then takes
// what the others have left.
class Loop {
 public:
  Loop(int64_t count, int seats, absl::FunctionRef<void(int64_t)> body)
      : body_(body),
        control_(RunScope::Current()),
        stretch_count_(std::min(seats, kMaxStretches)),
        seats_(seats) {
    for (int i = 0; i < stretch_count_; ++i) {
      stretches_[i].next.store(count * i / stretch_count_,
                               std::memory_order_relaxed);
      stretches_[i].end = count * (i + 1) / stretch_count_;
    }
  }

  // Returns true once no index is left, or false as soon as `must_leave`.
  template <typename MustLeave>
  bool Work(int seat, const MustLeave& must_leave) {
    for (int k = 0; k < stretch_count_; ++k) {
      Stretch& stretch = stretches_[(seat + k) % stretch_count_];
      for (int64_t i = stretch.next++; i < stretch.end; i = stretch.next++) {
        body_(i);
        if (must_leave()) return false;
      }
    }
    return true;
  }

  RunControl* control() const { return control_; }
  bool has_helpers() const { return helpers_ > 0; }

  // The pool's mutex guards these three.
  bool has_free_seat() const { return helpers_ < seats_ - 1; }
  int Join() {
    ++helpers_;
    if (vacated_ == 0) return taken_++;
    const int seat = std::countr_zero(vacated_);
    vacated_ &= vacated_ - 1;
    return seat;
  }
  // A helper's last touch: the loop may be gone once this returns.
  void Leave(int seat) {
    vacated_ |= uint64_t{1} << seat % kMaxStretches;
    --helpers_;
  }

 private:
  static constexpr int kMaxStretches = 64;
  struct alignas(64) Stretch {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  std::array<Stretch, kMaxStretches> stretches_;
  absl::FunctionRef<void(int64_t)> body_;
  RunControl* const control_;
  const int stretch_count_;
  const int seats_;
  int taken_ = 1;         // The caller has seat 0.
  uint64_t vacated_ = 0;  // A bit for each stretch whose helper has left.
  std::atomic<int> helpers_ = 0;
};

}  // namespace

class ThreadPool::Workers {
 public:
  Workers(Idling idling, int cores) : idling_(idling), cores_(cores) {}

  ~Workers() {
    {
      const auto lock = Lock();
      stopping_ = true;
      ++posts_;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void Start(int threads) {
    for (int i = 0; i < threads; ++i)
      threads_.emplace_back([this] { Serve(); });
  }

  int size() const { return static_cast<int>(threads_.size()); }

  int cores() const { return cores_; }

  void Schedule(std::function<void()> job) {
    auto lock = Lock();
    jobs_.push_back(std::move(job));
    Recount();
    Post(std::move(lock), 0);
  }

  void Run(Loop& loop, int helpers) {
    auto lock = Lock();
    loops_.push_back(&loop);
    Post(std::move(lock), helpers);
    loop.Work(0, [] { return false; });
    Close(loop);
    AwaitHelpers(loop);
  }

 private:
  // The mutex is held for nanoseconds, so sleeping on it would cost more than
  // the wait.
  std::unique_lock<std::mutex> Lock() {
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!SpinUntil([&] { return lock.try_lock(); })) lock.lock();
    return lock;
  }

  // Announces new work, waking only as many sleepers as it can use.
  void Post(std::unique_lock<std::mutex> lock, int helpers) {
    helpers = std::clamp(cores_ - working_, 0, helpers);
    const int wanted = helpers + static_cast<int>(jobs_.size()) - searching_;
    const int to_wake = std::min(wanted, sleeping_);
    ++posts_;
    lock.unlock();
    for (int i = 0; i < to_wake; ++i) wake_.notify_one();
  }

  void Close(Loop& loop) {
    const auto lock = Lock();
    std::erase(loops_, &loop);
  }

  // Most tasks end within the spin. A helper that is in a long one, or has lost
  // its core, can use this one.
  void AwaitHelpers(const Loop& loop) {
    const auto gone = [&] { return !loop.has_helpers(); };
    if (SpinUntil(gone)) return;
    auto lock = Lock();
    ++sleeping_owners_;
    helper_left_.wait(lock, gone);
    --sleeping_owners_;
  }

  // Call it whenever the number of jobs or of free workers changes.
  void Recount() {
    const bool waits = std::ssize(jobs_) > searching_ + sleeping_;
    // Every helper reads its cache line after each task.
    if (job_waits_.load(std::memory_order_relaxed) != waits)
      job_waits_.store(waits, std::memory_order_relaxed);
  }
  void AddSearching(int change) {
    searching_ += change;
    working_ -= change;
    Recount();
  }

  void Serve() {
    auto lock = Lock();
    ++working_;
    AddSearching(1);
    while (true) {
      if (!jobs_.empty()) {
        RunJob(lock);
      } else if (const auto open =
                     std::ranges::find_if(loops_, &Loop::has_free_seat);
                 open != loops_.end() && working_ < cores_) {
        Help(**open, lock);
      } else if (stopping_) {
        AddSearching(-1);
        return;
      } else {
        AwaitPost(lock);
      }
    }
  }

  void RunJob(std::unique_lock<std::mutex>& lock) {
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    AddSearching(-1);
    lock.unlock();
    job();
    job = nullptr;  // Its captures may schedule more as they are destroyed.
    lock = Lock();
    AddSearching(1);
  }

  void Help(Loop& loop, std::unique_lock<std::mutex>& lock) {
    const int seat = loop.Join();
    AddSearching(-1);
    lock.unlock();
    const RunScope scope(loop.control());
    const bool is_done = loop.Work(
        seat, [this] { return job_waits_.load(std::memory_order_relaxed); });
    lock = Lock();
    if (is_done) std::erase(loops_, &loop);
    // Counted before the caller goes on, so that its next loop wakes nobody.
    AddSearching(1);
    loop.Leave(seat);
    if (sleeping_owners_ > 0) helper_left_.notify_all();
  }

  void AwaitPost(std::unique_lock<std::mutex>& lock) {
    const uint64_t seen = posts_;
    const auto posted = [&] { return posts_ != seen; };
    if (idling_ == Idling::kSpin && working_ + searching_ <= cores_) {
      lock.unlock();
      SpinUntil(posted);
      lock = Lock();
    }
    --searching_;
    ++sleeping_;
    wake_.wait(lock, posted);
    --sleeping_;
    ++searching_;
  }

  // Whether some job has no free worker. On a line apart from the mutex.
  alignas(64) std::atomic<bool> job_waits_ = false;
  const Idling idling_;
  const int cores_;
  std::vector<std::thread> threads_;

  alignas(64) std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable helper_left_;
  std::deque<std::function<void()>> jobs_;
  std::vector<Loop*> loops_;  // Those that may have indices left.
  std::atomic<uint64_t> posts_ = 0;
  int searching_ = 0;  // Workers that are awake and have nothing to do.
  int working_ = 0;
  int sleeping_ = 0;
  int sleeping_owners_ = 0;  // Callers of Run that wait for their helpers.
  bool stopping_ = false;
};

ThreadPool::ThreadPool(Idling idling, int cores)
    : workers_(std::make_unique<Workers>(idling, cores)) {}
ThreadPool::~ThreadPool() = default;

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(int threads,
                                                               Idling idling,
                                                               int cores) {
  if (threads < 1 || threads > kMaxThreads) {
    return Invalid("the number of threads must be from 1 to ", kMaxThreads,
                   ", not ", threads);
  }
  std::unique_ptr<ThreadPool> pool(
      new ThreadPool(idling, std::clamp(cores, 1, threads)));
  RETURN_IF_ERROR(Annotate(CatchExceptions([&] {
                             pool->workers_->Start(threads);
                             return absl::OkStatus();
                           }),
                           "cannot start threads"));
  return pool;
}

int ThreadPool::size() const { return workers_->size(); }
int ThreadPool::cores() const { return workers_->cores(); }

void ThreadPool::Schedule(std::function<void()> job) {
  workers_->Schedule(std::move(job));
}

void ThreadPool::ParallelFor(int64_t count, int width,
                             absl::FunctionRef<void(int64_t)> body) {
  const auto seats =
      static_cast<int>(std::min<int64_t>({count, width, cores()}));
  if (seats <= 1) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  Loop loop(count, seats, body);
  workers_->Run(loop, seats - 1);
}

}  // namespace inferry
