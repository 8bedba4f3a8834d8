#include "server/servables/ensemble/ensemble.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/ensemble/ensemble_run.h"

namespace inferry {
namespace {

// With the checks that a network would make for itself. Nothing for an optional
// input that is left out.
absl::StatusOr<std::optional<WireValue>> TakeValue(const Signature& signature,
                                                   int input, Inputs& inputs) {
  const DataDesc& desc = signature.model_inputs[input];
  if (const std::optional<Tensor>& tensor = inputs.tensors[input]) {
    if (signature.filled_by_picture[input])
      return Invalid("input ", Quoted(desc.name), " takes `images`");
    if (tensor->dtype() == desc.dtype && Fits(tensor->shape(), desc.shape))
      return WireValue(*tensor);
    return Invalid("input ", Quoted(desc.name), " must be ", TypeString(desc),
                   ", got ", TypeString(*tensor));
  }
  std::vector<std::string>& strings = input == signature.picture_input
                                          ? inputs.pictures
                                          : inputs.more_strings[desc.name];
  if (!strings.empty())
    return WireValue(
        Strings{{std::ssize(strings)}, std::exchange(strings, {})});
  if (signature.optional_inputs.contains(desc.name)) return std::nullopt;
  return Invalid("input ", Quoted(desc.name),
                 " is missing; only the Open Inference Protocol can send "
                 "a second input of BYTES");
}

struct GivenValues {
  std::vector<std::optional<WireValue>> values;
  std::optional<int64_t> rows;
  size_t bytes = 0;
};

absl::StatusOr<GivenValues> ValuesOf(const Signature& signature,
                                     Inputs inputs) {
  GivenValues given;
  for (int i = 0; i < std::ssize(inputs.tensors); ++i) {
    ASSIGN_OR_RETURN(given.values.emplace_back(),
                     TakeValue(signature, i, inputs));
    const std::optional<WireValue>& value = given.values.back();
    if (!value) continue;
    given.bytes += BytesOf(*value);
    if (signature.max_batch_size == 0) continue;
    const int64_t rows = ShapeOf(*value).front();
    RETURN_IF_ERROR(signature.CheckBatchSize(rows));
    if (const int64_t first = given.rows.value_or(rows); rows != first) {
      return Invalid("input ", Quoted(signature.model_inputs[i].name),
                     " has a batch of ", rows, ", but the first input has ",
                     first);
    }
    given.rows = rows;
  }
  return given;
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
  ASSIGN_OR_RETURN(GivenValues given, ValuesOf(signature(), std::move(inputs)));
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
  RETURN_IF_ERROR(ticket->HoldInputs(given.bytes));

  const int64_t rows = given.rows.value_or(1);
  RunEnsemble({.plan = plan_,
               .signature = signature(),
               .gates = gates_,
               .members = std::move(members),
               .inputs = std::move(given.values),
               .rows = rows,
               .outputs = std::move(outputs),
               .ticket = ticket,
               .done = [this, rows, ticket, done = std::move(done)](
                           absl::StatusOr<Results> results) {
                 if (results.ok()) {
                   statistics().AddBatch(rows);
                   statistics().AddBatchTimes(rows, ticket->times);
                 }
                 done(std::move(results));
               }});
  return absl::OkStatus();
}

}  // namespace inferry
