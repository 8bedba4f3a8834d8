#include "engine/parallel/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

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
        stretch_count_(std::min(seats, kMaxStretches)),
        seats_(seats) {
    for (int i = 0; i < stretch_count_; ++i) {
      stretches_[i].next.store(count * i / stretch_count_,
                               std::memory_order_relaxed);
      stretches_[i].end = count * (i + 1) / stretch_count_;
    }
  }

  void Work(int seat) {
    for (int k = 0; k < stretch_count_; ++k) {
      Stretch& stretch = stretches_[(seat + k) % stretch_count_];
      for (int64_t i = stretch.next++; i < stretch.end; i = stretch.next++) {
        body_(i);
      }
    }
  }

  // The pool's mutex guards these two.
  bool full() const { return taken_ == seats_; }
  int Join() {
    ++helpers_;
    return taken_++;
  }

  // A helper's last touch: the loop may be gone once this returns.
  void Leave() { --helpers_; }

  void AwaitHelpers() const {
    const auto gone = [this] { return helpers_ == 0; };
    if (SpinUntil(gone)) return;
    while (!gone()) std::this_thread::yield();
  }

 private:
  static constexpr int kMaxStretches = 64;
  struct alignas(64) Stretch {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  std::array<Stretch, kMaxStretches> stretches_;
  absl::FunctionRef<void(int64_t)> body_;
  const int stretch_count_;
  const int seats_;
  int taken_ = 1;  // The caller has seat 0.
  std::atomic<int> helpers_ = 0;
};

}  // namespace

class ThreadPool::Workers {
 public:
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

  void Schedule(std::function<void()> job) {
    auto lock = Lock();
    jobs_.push_back(std::move(job));
    Post(std::move(lock), 0);
  }

  void Run(Loop& loop, int helpers) {
    auto lock = Lock();
    loops_.push_back(&loop);
    Post(std::move(lock), helpers);
    loop.Work(0);
    Close(loop);
    loop.AwaitHelpers();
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

  void Serve() {
    auto lock = Lock();
    ++searching_;
    while (true) {
      if (!jobs_.empty()) {
        RunJob(lock);
      } else if (!loops_.empty()) {
        Help(lock);
      } else if (stopping_) {
        return;
      } else {
        AwaitPost(lock);
      }
    }
  }

  void RunJob(std::unique_lock<std::mutex>& lock) {
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    --searching_;
    lock.unlock();
    job();
    job = nullptr;  // Its captures may schedule more as they are destroyed.
    lock = Lock();
    ++searching_;
  }

  void Help(std::unique_lock<std::mutex>& lock) {
    Loop& loop = *loops_.front();
    const int seat = loop.Join();
    if (loop.full()) std::erase(loops_, &loop);
    --searching_;
    lock.unlock();
    loop.Work(seat);
    lock = Lock();
    std::erase(loops_, &loop);
    // Counted before the caller goes on, so that its next loop wakes nobody.
    ++searching_;
    loop.Leave();
  }

  void AwaitPost(std::unique_lock<std::mutex>& lock) {
    const uint64_t seen = posts_;
    const auto posted = [&] { return posts_ != seen; };
    lock.unlock();
    SpinUntil(posted);
    lock = Lock();
    --searching_;
    ++sleeping_;
    wake_.wait(lock, posted);
    --sleeping_;
    ++searching_;
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> jobs_;
  std::vector<Loop*> loops_;  // Those with a free seat.
  std::atomic<uint64_t> posts_ = 0;
  int searching_ = 0;  // Workers that are awake and have nothing to do.
  int sleeping_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool() : workers_(std::make_unique<Workers>()) {}
ThreadPool::~ThreadPool() = default;

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    return Invalid("the number of threads must be from 1 to ", kMaxThreads,
                   ", not ", threads);
  }
  std::unique_ptr<ThreadPool> pool(new ThreadPool());
  RETURN_IF_ERROR(Annotate(CatchExceptions([&] {
                             pool->workers_->Start(threads);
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
  const auto seats =
      static_cast<int>(std::min<int64_t>({count, width, size()}));
  if (seats <= 1) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  Loop loop(count, seats, body);
  workers_->Run(loop, seats - 1);
}

}  // namespace inferry
