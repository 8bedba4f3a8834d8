#include "engine/base/waiting_line.h"

#include <algorithm>

namespace inferry {
namespace {

bool IsSameWork(const WaitingLine::Holder& a, const WaitingLine::Holder& b) {
  return a.thread == b.thread || (a.run != nullptr && a.run == b.run);
}

}  // namespace

void WaitingLine::Add(const Holder& holder) {
  const std::scoped_lock lock(mutex_);
  holders_.push_back(&holder);
}

void WaitingLine::Remove(const Holder& holder) {
  const std::scoped_lock lock(mutex_);
  std::erase(holders_, &holder);
}

void WaitingLine::Add(const Waiter& waiter) {
  const std::scoped_lock lock(mutex_);
  waiters_.push_back(&waiter);
}

void WaitingLine::Remove(const Waiter& waiter) {
  const std::scoped_lock lock(mutex_);
  std::erase(waiters_, &waiter);
  // It now goes on or gives back what it has. Either may end the stall.
  stall_ = {};
  last_seen_stalled_.reset();
}

bool WaitingLine::has_holders() const {
  const std::scoped_lock lock(mutex_);
  return !holders_.empty();
}

bool WaitingLine::has_waiters() const {
  const std::scoped_lock lock(mutex_);
  return !waiters_.empty();
}

bool WaitingLine::IsAlone(const Waiter& waiter) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(waiters_,
                             [&](const Waiter* other) {
                               return IsSameWork(other->who, waiter.who);
                             }) &&
         std::ranges::all_of(holders_, [&](const Holder* holder) {
           return IsSameWork(*holder, waiter.who);
         });
}

bool WaitingLine::IsBlocked(const Holder& holder) const {
  return std::ranges::any_of(waiters_, [&](const Waiter* waiter) {
    return IsSameWork(waiter->who, holder);
  });
}

WaitingLine::Turn WaitingLine::TurnOf(const Waiter& waiter, Time now) {
  const std::scoped_lock lock(mutex_);
  if (now - waiter.since >= waiter.patience) return Turn::kLastTry;
  if (!std::ranges::all_of(
          holders_, [&](const Holder* holder) { return IsBlocked(*holder); })) {
    last_seen_stalled_.reset();
  } else {
    // Waiters read the clock before they take the lock.
    const Time last = last_seen_stalled_.value_or(now);
    last_seen_stalled_ = std::max(last, now);
    stall_ += *last_seen_stalled_ - last;
  }
  const Duration stall = last_seen_stalled_ ? stall_ : Duration();
  if (stall >= 2 * kStallTime) {
    // Models that serve come before one that loads.
    const auto load = std::ranges::find(waiters_, true, &Waiter::is_load);
    if (&waiter == (load != waiters_.end() ? *load : waiters_.back()))
      return Turn::kLastTry;
  }
  // Far smaller work may pass the first, but not for so long that it starves.
  const Waiter& first = *waiters_.front();
  const bool may_pass =
      waiter.bytes <= first.bytes / 4 && now - first.since < first.patience / 2;
  return &waiter == &first || may_pass || stall >= kStallTime ? Turn::kTry
                                                              : Turn::kWait;
}

}  // namespace inferry
