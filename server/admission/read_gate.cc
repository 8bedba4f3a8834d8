#include "server/admission/read_gate.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "server/base/overload.h"

namespace inferry {
namespace {

// Until messages have shown their size, they are taken to be large.
constexpr size_t kFirstReadsAtOnce = 4;
// A slow sender gives up its place, so that a few cannot hold up all.
constexpr std::chrono::seconds kPlaceKeptFor(2);

}  // namespace

ReadGate::ReadGate(const Limits& limits, std::function<Clock::time_point()> now)
    : room_(limits.grpc_allowance() / 4),
      max_queue_time_(limits.max_queue_time),
      now_(std::move(now)),
      expected_bytes_(room_ / kFirstReadsAtOnce) {}

void ReadGate::Enter(TicketPtr ticket, Turn turn) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= room_ / kUnreadCallBytes) {
    lock.unlock();
    return turn(Overloaded(Overload::kCalls,
                           "too many requests are waiting to be read"));
  }
  waiting_.push_back({std::move(ticket), std::move(turn), now_()});
  Advance(std::move(lock), false);
}

void ReadGate::Leave(Pass pass, size_t bytes) {
  std::unique_lock lock(mutex_);
  reading_.erase(pass);
  if (bytes > 0) {
    expected_bytes_ =
        std::max({bytes, expected_bytes_ / 4 * 3, kUnreadCallBytes});
  }
  Advance(std::move(lock), false);
}

void ReadGate::Sweep() { Advance(std::unique_lock(mutex_), true); }

void ReadGate::Advance(std::unique_lock<std::mutex> lock, bool checks_all) {
  if (waiting_.empty()) return;
  const Clock::time_point now = now_();
  while (!reading_.empty() && now - reading_.begin()->second > kPlaceKeptFor)
    reading_.erase(reading_.begin());

  const size_t places = std::max<size_t>(room_ / expected_bytes_, 1);
  std::vector<std::pair<Turn, absl::StatusOr<Pass>>> turns;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const bool has_place = reading_.size() < places;
    if (!has_place && !checks_all) break;
    const absl::Status status =
        CheckWait(next->ticket->caller, next->since, now, max_queue_time_);
    if (!status.ok()) {
      turns.emplace_back(std::move(next->turn), status);
    } else if (has_place) {
      reading_.emplace(next_pass_, now);
      turns.emplace_back(std::move(next->turn), next_pass_++);
    } else {
      ++next;
      continue;
    }
    next = waiting_.erase(next);
  }
  lock.unlock();
  for (const auto& [turn, pass] : turns) turn(pass);
}

}  // namespace inferry
