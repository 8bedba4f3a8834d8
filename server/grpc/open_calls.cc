#include "server/grpc/open_calls.h"

namespace inferry {

Phase OpenCalls::phase() const {
  const std::lock_guard lock(mutex_);
  return phase_;
}

void OpenCalls::SetPhase(Phase phase) {
  std::unique_lock lock(mutex_);
  phase_ = phase;
  const auto calls = calls_;
  lock.unlock();
  for (const auto& [key, call] : calls) call->OnPhase(phase);
}

void OpenCalls::Add(const std::shared_ptr<OpenCall>& call) {
  std::unique_lock lock(mutex_);
  calls_.emplace(call.get(), call);
  const Phase phase = phase_;
  lock.unlock();
  call->OnPhase(phase);
}

void OpenCalls::Remove(const OpenCall* call) {
  decltype(calls_)::node_type removed;  // Destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  removed = calls_.extract(call);
  if (calls_.empty()) none_open_.notify_all();
}

void OpenCalls::AwaitNone(Clock::duration limit) {
  std::unique_lock lock(mutex_);
  none_open_.wait_for(lock, limit, [this] { return calls_.empty(); });
}

}  // namespace inferry
