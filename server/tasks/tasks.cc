#include "server/tasks/tasks.h"

#include <utility>

#include "engine/base/status.h"

namespace inferry {

absl::Status Tasks::Screen(Task task, const std::string& model,
                           const TicketPtr& ticket) const {
  const ModelPtr sole = repository_.FindSole(model);
  if (sole == nullptr) return absl::OkStatus();
  const auto announcement = sole->Screen(ticket->caller);
  ticket->announcement = announcement.value_or(nullptr);
  if (announcement.ok()) return absl::OkStatus();
  ticket->model = sole->name();
  return sole->Count(task, *ticket, announcement.status());
}

absl::StatusOr<ModelPtr> Tasks::Find(Task task, const Request& request) const {
  Ticket& ticket = *request.ticket;
  ticket.announcement = nullptr;
  absl::StatusOr<ModelPtr> model =
      repository_.Find(request.model, request.version);
  // Only a name from the repository may become a label.
  if (model.ok() || absl::IsFailedPrecondition(model.status()))
    ticket.model = request.model;
  if (model.ok()) {
    if (request.fault.ok()) return model;
    return (*model)->Count(task, ticket, request.fault);
  }
  absl::Status error = request.fault.ok() ? model.status() : request.fault;
  metrics_.CountRequest(ticket.model, NameOf(task), error.code());
  return error;
}

template <typename Result>
void Tasks::Ask(Query query, Request request, Reply<Result> reply) const {
  const Task task = TaskOf(query);
  const absl::StatusOr<ModelPtr> found = Find(task, request);
  if (!found.ok()) return reply(found.status());
  const Servable& model = **found;
  model.Ask(
      std::move(query), CatchExceptions([&] {
        return model.signature().Bind(task, std::move(request.inputs),
                                      std::move(request.images));
      }),
      request.ticket,
      [&model, reply = std::move(reply)](absl::StatusOr<Results> made) {
        if (!made.ok()) return reply(made.status());
        reply(Answer<Result>{model.name(), model.version(),
                             std::get<std::vector<Result>>(*std::move(made))});
      });
}

void Tasks::Predict(Request request, Reply<NamedTensor> reply) const {
  Ask(PredictQuery(), std::move(request), std::move(reply));
}

void Tasks::Classify(Request request, int top_k, Reply<Classes> reply) const {
  Ask(ClassifyQuery{top_k}, std::move(request), std::move(reply));
}

void Tasks::Detect(Request request, const DetectOptions& options,
                   Reply<Detections> reply) const {
  Ask(options, std::move(request), std::move(reply));
}

}  // namespace inferry
