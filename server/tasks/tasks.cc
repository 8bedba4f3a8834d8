#include "server/tasks/tasks.h"

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/servables/sequencing.h"

namespace inferry {

absl::Status Tasks::Screen(Task task, const std::string& model,
                           const TicketPtr& ticket) const {
  const ModelPtr sole = repository_.FindSole(model);
  // For a request that is never read to its end.
  ticket->timeline.task = NameOf(task);
  if (sole == nullptr) return absl::OkStatus();
  ticket->timeline.model = sole->name();
  const auto announcement = sole->Screen(ticket->caller);
  ticket->announcement = announcement.value_or(nullptr);
  if (announcement.ok()) return absl::OkStatus();
  return sole->Count(task, *ticket, announcement.status());
}

absl::StatusOr<ModelPtr> Tasks::Find(Task task, const Request& request,
                                     const SequenceMark& mark) const {
  Ticket& ticket = *request.ticket;
  ticket.announcement = nullptr;
  ticket.timeline.MarkRead();
  absl::StatusOr<ModelPtr> model =
      repository_.Find(request.model, request.version);
  if (mark.IsSet() && !(model.ok() && request.fault.ok())) {
    if (const auto latest = repository_.Find(request.model); latest.ok()) {
      const Sequences::Addressed step = {*latest, request.version, mark,
                                         request.ticket};
      if (request.fault.ok() && !mark.starts && sequences_.IsOpen(step))
        return latest;
      sequences_.OnRefused(step);
    }
  }
  // Only a name from the repository may become a label.
  const bool is_known =
      model.ok() || absl::IsFailedPrecondition(model.status());
  ticket.timeline.model = is_known ? request.model : "";
  if (model.ok()) {
    if (request.fault.ok()) return model;
    return (*model)->Count(task, ticket, request.fault);
  }
  absl::Status error = request.fault.ok() ? model.status() : request.fault;
  ticket.timeline.answered = Clock::now();
  ticket.timeline.task = NameOf(task);
  metrics_.CountRequest(ticket.timeline.model, NameOf(task), error.code());
  return error;
}

template <typename Result>
void Tasks::Ask(Query query, Request request, Reply<Result> reply) const {
  if (!loads_on_demand() || !request.fault.ok())
    return AskLoaded(std::move(query), std::move(request), std::move(reply));
  const auto waiting = std::make_shared<Request>(std::move(request));
  WhenLoaded(waiting->model, waiting->ticket,
             [this, waiting, query = std::move(query),
              reply = std::move(reply)](const absl::Status& status) {
               waiting->fault = status;
               AskLoaded(query, std::move(*waiting), reply);
             });
}

template <typename Result>
void Tasks::AskLoaded(Query query, Request request, Reply<Result> reply) const {
  const Task task = TaskOf(query);
  SequenceMark mark;
  if (task == Task::kPredict && request.ticket->stream != nullptr)
    mark.id = request.ticket->stream.get();
  const absl::StatusOr<ModelPtr> found = Find(task, request, mark);
  if (!found.ok()) return reply(found.status());
  const auto bind = [&](const Signature& signature) -> absl::StatusOr<Inputs> {
    if (request.texts) {
      if (!request.inputs.empty() || !request.images.empty())
        return Invalid("send `texts` without `images` or `inputs`");
      return signature.BindTexts(*std::move(request.texts));
    }
    return signature.Bind(task, std::move(request.inputs),
                          std::move(request.images));
  };
  auto answer = [reply = std::move(reply)](const Servable& model,
                                           absl::StatusOr<Results> made) {
    if (!made.ok()) return reply(made.status());
    reply(Answer<Result>{model.name(), model.version(),
                         std::get<std::vector<Result>>(*std::move(made))});
  };
  const Servable& model = **found;
  if (mark.IsSet()) {
    const Sequences::Addressed step = {*found, request.version, mark,
                                       request.ticket};
    if (model.signature().sequencing != nullptr || sequences_.IsOpen(step)) {
      return sequences_.Step(
          step,
          [&](const Servable& own) { return bind(ShownView(own.signature())); },
          std::move(answer));
    }
  }
  model.Ask(std::move(query),
            CatchExceptions([&] { return bind(model.signature()); }),
            request.ticket,
            [&model, answer = std::move(answer)](absl::StatusOr<Results> made) {
              answer(model, std::move(made));
            });
}

void Tasks::Predict(Request request, PredictQuery query,
                    Reply<NamedTensor> reply) const {
  Ask(std::move(query), std::move(request), std::move(reply));
}

void Tasks::Classify(Request request, int top_k, Reply<Classes> reply) const {
  Ask(ClassifyQuery{top_k}, std::move(request), std::move(reply));
}

void Tasks::Detect(Request request, const DetectOptions& options,
                   Reply<Detections> reply) const {
  Ask(options, std::move(request), std::move(reply));
}

void Tasks::ClassifyTexts(Request request, const ClassifyQuery& query,
                          Reply<TextClasses> reply) const {
  Ask(query, std::move(request), std::move(reply));
}

void Tasks::Embed(Request request, const EmbedOptions& options,
                  Reply<Embedding> reply) const {
  Ask(options, std::move(request), std::move(reply));
}

void Tasks::Rerank(Request request, const RerankQuery& query,
                   Reply<TextScore> reply) const {
  Ask(query, std::move(request), std::move(reply));
}

void Tasks::Tokenize(Request request, const TokenizeQuery& query,
                     Reply<SpelledTokens> reply) const {
  Ask(query, std::move(request), std::move(reply));
}

absl::StatusOr<ModelPtr> Tasks::FindTextModel(Task task,
                                              const std::string& name) const {
  if (!name.empty()) return repository_.Find(name);
  ASSIGN_OR_RETURN(const std::vector<IndexEntry> index, repository_.Index());
  // One that failed to load may be the one that the client expects.
  // The index has each model's versions in order, and the last that is ready
  // answers.
  std::map<std::string, bool> may_answer;
  for (const IndexEntry& entry : index) {
    if (entry.is_wanted || entry.loads_on_demand)
      may_answer.emplace(entry.name, true);
    // Else the choice would depend on what is loaded just now.
    if (entry.model != nullptr && !loads_on_demand())
      may_answer[entry.name] = entry.model->signature().text_refusal.ok() &&
                               entry.model->Offers(task).ok();
  }
  std::set<std::string> names;
  for (const auto& [model, may] : may_answer) {
    if (may) names.insert(model);
  }
  if (names.size() > 1 && loads_on_demand()) return repository_.Find("");
  if (names.size() == 1) return repository_.Find(*names.begin());
  if (names.empty())
    return absl::FailedPreconditionError(absl::StrCat(
        "this server has no model that can ", NameOf(task), " texts"));
  return Invalid("set `model` to one of: ", absl::StrJoin(names, ", "));
}

absl::StatusOr<std::set<std::string>> Tasks::ListNames() const {
  ASSIGN_OR_RETURN(const std::vector<IndexEntry> index, repository_.Index());
  std::set<std::string> names;
  for (const IndexEntry& entry : index) {
    if (entry.model != nullptr || entry.loads_on_demand)
      names.insert(entry.name);
  }
  return names;
}

}  // namespace inferry
