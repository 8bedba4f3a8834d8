#include "server/servables/ensemble/ensemble.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/ensemble/ensemble_run.h"

namespace inferry {
namespace {

// With the checks that a network would make for itself.
absl::StatusOr<std::vector<WireValue>> ValuesOf(const Signature& signature,
                                                Inputs inputs) {
  std::vector<WireValue> values;
  for (int i = 0; i < std::ssize(inputs.tensors); ++i) {
    const DataDesc& desc = signature.model_inputs[i];
    const std::optional<Tensor>& tensor = inputs.tensors[i];
    if (!tensor) {
      std::vector<std::string>& strings = i == signature.picture_input
                                              ? inputs.pictures
                                              : inputs.more_strings[desc.name];
      if (strings.empty()) {
        return Invalid("input ", Quoted(desc.name),
                       " is missing; only the Open Inference Protocol can send "
                       "a second input of BYTES");
      }
      values.emplace_back(
          Strings{{std::ssize(strings)}, std::exchange(strings, {})});
    } else if (signature.filled_by_picture[i]) {
      return Invalid("input ", Quoted(desc.name), " takes `images`");
    } else if (tensor->dtype() != desc.dtype ||
               !Fits(tensor->shape(), desc.shape)) {
      return Invalid("input ", Quoted(desc.name), " must be ", TypeString(desc),
                     ", got ", TypeString(*tensor));
    } else {
      values.emplace_back(*tensor);
    }
    if (signature.max_batch_size == 0) continue;
    const int64_t rows = ShapeOf(values.back()).front();
    RETURN_IF_ERROR(signature.CheckBatchSize(rows));
    if (const int64_t first = ShapeOf(values.front()).front(); rows != first) {
      return Invalid("input ", Quoted(desc.name), " has a batch of ", rows,
                     ", but the first input has ", first);
    }
  }
  return values;
}

}  // namespace

Ensemble::Ensemble(ServableInfo info, EnsemblePlan plan, size_t max_inflight,
                   FindModel find, Metrics& metrics)
    : Servable(std::move(info), metrics),
      plan_(std::move(plan)),
      find_(std::move(find)) {
  while (max_inflight > 0 && gates_.size() < plan_.steps.size())
    gates_.emplace_back(max_inflight);
}

absl::Status Ensemble::Offers(Task task) const {
  if (task == Task::kPredict) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "it cannot ", NameOf(task), ": an ensemble answers only with tensors"));
}

absl::Status Ensemble::CheckMembers() const {
  return CheckMembersOf(*this, [this] { return FindMembers(); });
}

std::vector<StepReport> Ensemble::ListSteps() const {
  const auto name_of = [&](std::string* out, const EnsemblePlan::Link& link) {
    out->append(plan_.tensors[link.tensor].name);
  };
  std::vector<StepReport> steps;
  steps.reserve(plan_.steps.size());
  for (const EnsemblePlan::Step& step : plan_.steps) {
    steps.push_back({.node = step.title,
                     .operation = step.model,
                     .output = absl::StrJoin(step.outputs, ", ", name_of),
                     .backend = "member"});
  }
  return steps;
}

absl::StatusOr<std::vector<ModelPtr>> Ensemble::FindMembers() const {
  absl::StatusOr<std::vector<ModelPtr>> members = plan_.FindMembers(find_);
  if (!members.ok())
    return absl::FailedPreconditionError(members.status().message());
  const std::lock_guard lock(mutex_);
  if (!std::ranges::equal(checked_members_, *members, {},
                          [](const auto& weak) { return weak.lock(); })) {
    members_fit_ = plan_.CheckFits(signature(), *members);
    checked_members_.assign(members->begin(), members->end());
  }
  if (members_fit_.ok()) return members;
  return absl::FailedPreconditionError(
      absl::StrCat("a member has changed: ", members_fit_.message()));
}

absl::Status Ensemble::Start(Query query, Inputs inputs,
                             const TicketPtr& ticket, Done done) const {
  RETURN_IF_ERROR(CheckCallers(*this, *ticket));
  ASSIGN_OR_RETURN(std::vector<WireValue> values,
                   ValuesOf(signature(), std::move(inputs)));
  const std::vector<std::string>& asked = std::get<PredictQuery>(query).outputs;
  std::vector<int> outputs;
  std::vector<int> wanted;
  for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
    const std::string& output = signature().model_outputs[i].name;
    if (!asked.empty() && std::ranges::count(asked, output) == 0) continue;
    outputs.push_back(i);
    wanted.push_back(plan_.outputs[i]);
  }
  ASSIGN_OR_RETURN(std::vector<ModelPtr> members, FindMembers());
  const std::vector<bool> needed = plan_.StepsFor(wanted);
  // Early steps are not run for a request that a later one would refuse.
  for (size_t i = 0; i < members.size(); ++i) {
    ModelPtr& member = members[i];
    if (!needed[i]) member = nullptr;
    if (member == nullptr) continue;
    RETURN_IF_ERROR(Annotate(member->Screen(ticket->caller).status(),
                             "model " + Quoted(member->name())));
  }
  size_t bytes = 0;
  for (const WireValue& value : values) bytes += BytesOf(value);
  RETURN_IF_ERROR(ticket->HoldInputs(bytes));

  const int64_t rows =
      signature().max_batch_size > 0 ? ShapeOf(values.front()).front() : 1;
  RunEnsemble({.plan = plan_,
               .signature = signature(),
               .gates = gates_,
               .members = std::move(members),
               .inputs = std::move(values),
               .rows = rows,
               .outputs = std::move(outputs),
               .ticket = ticket,
               .done = [this, rows, done = std::move(done)](
                           absl::StatusOr<Results> results) {
                 if (results.ok()) statistics().AddBatch(rows);
                 done(std::move(results));
               }});
  return absl::OkStatus();
}

}  // namespace inferry
