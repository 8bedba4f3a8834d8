#include "server/telemetry/slow_requests.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace inferry {
namespace {

void KeepSlowest(std::vector<SlowRequest>& requests) {
  std::ranges::sort(requests, std::greater(), &SlowRequest::length);
  while (requests.size() > SlowRequests::kShown) requests.pop_back();
}

std::vector<StageSpan> SumsInOrder(const StageBreakdown& stages,
                                   Clock::time_point start) {
  std::vector<StageSpan> sequence;
  for (size_t i = 0; i < stages.totals.size(); ++i) {
    sequence.push_back(
        {static_cast<RequestStage>(i), start, start + stages.totals[i]});
    start = sequence.back().end;
  }
  return sequence;
}

}  // namespace

void SlowRequests::Age(Clock::time_point now) {
  if (now < period_ends_) return;
  previous_ = std::exchange(current_, {});
  period_ends_ += kPeriod;
  if (now < period_ends_) return;
  previous_.clear();
  period_ends_ = now + kPeriod;
}

void SlowRequests::Offer(const Ticket& ticket, const std::string& trace_id,
                         Clock::time_point now) {
  const Timeline& timeline = ticket.timeline;
  if (timeline.model.empty()) return;
  const std::lock_guard lock(mutex_);
  Age(now);
  std::vector<SlowRequest>& kept = current_[timeline.model];
  if (kept.size() == kShown && now - timeline.start <= kept.back().length())
    return;
  StageBreakdown stages(timeline, now);
  if (stages.sequence.size() > kMostStages)
    stages.sequence = SumsInOrder(stages, timeline.start);
  kept.push_back({timeline.start, now, timeline.task, timeline.version,
                  timeline.code, std::move(stages), ticket.owner, ticket.id,
                  trace_id});
  KeepSlowest(kept);
}

std::vector<SlowRequest> SlowRequests::List(const std::string& model,
                                            Clock::time_point now) {
  std::vector<SlowRequest> requests;
  const std::lock_guard lock(mutex_);
  Age(now);
  for (const ByModel* period : {&previous_, &current_}) {
    if (const auto found = period->find(model); found != period->end())
      requests.insert(requests.end(), found->second.begin(),
                      found->second.end());
  }
  KeepSlowest(requests);
  return requests;
}

}  // namespace inferry
