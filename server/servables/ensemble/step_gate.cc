#include "server/servables/ensemble/step_gate.h"

#include <utility>

namespace inferry {

bool StepGate::Enter(std::function<void()> go) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= kMostWaiting) return false;
  waiting_.push_back(std::move(go));
  Advance(std::move(lock));
  return true;
}

void StepGate::Leave() {
  std::unique_lock lock(mutex_);
  ++free_places_;
  Advance(std::move(lock));
}

// One thread at a time, so that steps which fail at once do not nest.
void StepGate::Advance(std::unique_lock<std::mutex> lock) {
  if (std::exchange(is_advancing_, true)) return;
  while (free_places_ > 0 && !waiting_.empty()) {
    --free_places_;
    std::function<void()> go = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(go, nullptr)();
    lock.lock();
  }
  is_advancing_ = false;
}

}  // namespace inferry
