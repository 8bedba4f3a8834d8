#include "engine/parallel/team.h"

#include <algorithm>
#include <utility>

#include "engine/parallel/workers.h"

namespace inferry {
namespace {

thread_local TaskLog* task_log = nullptr;

}  // namespace

Team::Team(ThreadPool& pool, int width)
    : workers_(*pool.workers_),
      width_(std::clamp(width, 1, pool.widest_team())) {}

Team::~Team() {
  if (crew_ != nullptr) workers_.Dismiss(crew_);
}

void Team::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  const auto threads = static_cast<int>(std::min<int64_t>(count, width_));
  if (threads <= 1 || count > TaskBoard::kMaxTasks || is_sharing_) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  is_sharing_ = true;
  if (task_log != nullptr) {
    task_log->Run(count, body);
  } else {
    if (crew_ == nullptr) crew_ = std::make_shared<parallel::Crew>(width_);
    TaskBoard& board = crew_->board;
    board.Post(count, body);
    workers_.Recruit(crew_, threads - 1);
    board.Work(0, nullptr);
    board.Await();
  }
  is_sharing_ = false;
}

TaskLog::TaskLog() { task_log = this; }
TaskLog::~TaskLog() { task_log = nullptr; }

void TaskLog::Run(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  Loop loop = {Clock::now()};
  loop.tasks.reserve(count);
  Clock::time_point before = loop.start;
  for (int64_t i = 0; i < count; ++i) {
    body(i);
    const Clock::time_point now = Clock::now();
    loop.tasks.push_back(now - std::exchange(before, now));
  }
  loops_.push_back(std::move(loop));
}

}  // namespace inferry
