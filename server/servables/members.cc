#include "server/servables/members.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

absl::Status IsItsOwnMember() {
  return absl::FailedPreconditionError(
      "its members form a cycle that leads back to it");
}

}  // namespace

absl::Status NestedTooDeep() {
  return Invalid("pipelines and ensembles may be nested ", kMostNesting,
                 " deep");
}

absl::StatusOr<size_t> NestingAbove(std::span<const ModelPtr> members) {
  size_t nesting = 1;
  for (const ModelPtr& member : members)
    nesting = std::max(nesting, member->nesting() + 1);
  if (nesting > kMostNesting) return NestedTooDeep();
  return nesting;
}

absl::Status CheckMembersOf(
    const Servable& caller,
    const std::function<absl::StatusOr<std::vector<ModelPtr>>()>& find) {
  // Only a swap that went half way can leave models in a cycle.
  thread_local std::vector<const Servable*> callers;
  // Many ways may lead to one member.
  thread_local std::set<const Servable*> passed;
  if (callers.empty()) passed.clear();
  if (passed.contains(&caller)) return absl::OkStatus();
  if (std::ranges::count(callers, &caller) > 0) return IsItsOwnMember();
  ASSIGN_OR_RETURN(const std::vector<ModelPtr> members, find());
  callers.push_back(&caller);
  const absl::Cleanup leave = [] { callers.pop_back(); };
  for (const ModelPtr& member : members)
    RETURN_IF_ERROR(member->CheckMembers());
  passed.insert(&caller);
  return absl::OkStatus();
}

absl::Status CheckCallers(const Servable& model, const Ticket& ticket) {
  size_t depth = 0;
  for (const Ticket* above = ticket.parent.get(); above != nullptr;
       above = above->parent.get()) {
    if (above->timeline.model == model.name()) return IsItsOwnMember();
    if (++depth == kMostNesting) return NestedTooDeep();
  }
  return absl::OkStatus();
}

void AddTimes(Ticket& step, Ticket& request) {
  JobTimes& total = request.times;
  total.queue += step.times.queue;
  total.input += step.times.input;
  total.run += step.times.run;
  total.output += step.times.output;
  total.was_admitted |= step.times.was_admitted;
  request.timeline.AddStep(std::move(step.timeline));
}

}  // namespace inferry
