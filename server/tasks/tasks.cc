#include "server/tasks/tasks.h"

#include <utility>

#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/tasks/prepared.h"

namespace inferry {
namespace {

// Its call, job and the like, so that tiny requests count too.
constexpr size_t kBytesOfAnyRequest = 4 << 10;

// Ends a request: names its model, counts it, and replies.
template <typename Result>
struct Ending {
  void operator()(absl::StatusOr<std::vector<Result>> results) const {
    const std::string& label = ticket->model;
    ticket->is_admitted = times->was_admitted;
    ticket->is_late = absl::IsDeadlineExceeded(results.status());
    metrics.CountRequest(label, task, results.status().code());
    if (model == nullptr) return reply(results.status());
    const Clock::duration time = Clock::now() - ticket->arrived;
    model->metrics().ObserveRequestTime(time);
    model->statistics().AddRequest(results.status().code(), time, *times);
    if (results.ok()) {
      return reply(
          Answer<Result>{model->name(), model->version(), *std::move(results)});
    }
    const absl::Status error =
        Annotate(results.status(), absl::StrCat("model ", Quoted(label)));
    if (absl::IsInternal(error)) LogError(ErrorText(error));
    reply(error);
  }

  Metrics& metrics;
  const char* task;
  TicketPtr ticket;
  ModelPtr model;  // Keeps this version until its job has finished.
  std::shared_ptr<JobTimes> times = std::make_shared<JobTimes>();
  Reply<Result> reply;
};

}  // namespace

template <typename Result, typename Prepare>
void Tasks::Start(const char* task, Request request, const Prepare& prepare,
                  Reply<Result> reply) const {
  const absl::StatusOr<ModelPtr> model =
      request.found != nullptr
          ? std::move(request.found)
          : repository_.Find(request.model, request.version);
  Ticket& ticket = *request.ticket;
  if (model.ok() || absl::IsFailedPrecondition(model.status()))
    ticket.model = request.model;
  ticket.announcement = nullptr;
  request.limits = limits_;
  Ending<Result> end{.metrics = metrics_,
                     .task = task,
                     .ticket = request.ticket,
                     .model = model.value_or(nullptr),
                     .reply = std::move(reply)};
  if (!request.fault.ok()) return end(request.fault);
  if (!model.ok()) return end(model.status());
  if (!(*model)->lone_request().ok()) return end((*model)->lone_request());

  for (NamedTensor& input : request.inputs) {
    const auto alias = (*model)->input_aliases().find(input.name);
    if (alias != (*model)->input_aliases().end()) input.name = alias->second;
  }
  absl::StatusOr<Prepared<Result>> prepared =
      CatchExceptions([&] { return prepare(**model, request); });
  if (!prepared.ok()) return end(prepared.status());
  const absl::Status held =
      ticket.memory.Admit(prepared->source->ByteSize() + kBytesOfAnyRequest);
  if (!held.ok()) return end(held);

  JobTimes* const times = end.times.get();
  auto finish = [end = std::move(end), collect = std::move(prepared->collect)](
                    const absl::Status& status) {
    if (!status.ok()) return end(status);
    end(CatchExceptions(collect));
  };
  (*model)->Submit({.source = std::move(prepared->source),
                    .sink = std::move(prepared->sink),
                    .caller = ticket.caller,
                    .finish = std::move(finish),
                    .times = times});
}

absl::Status Tasks::Screen(const char* task, const std::string& model,
                           const TicketPtr& ticket) const {
  const ModelPtr sole = repository_.FindSole(model);
  if (sole == nullptr) return absl::OkStatus();
  const auto announcement = sole->Screen(ticket->caller);
  ticket->announcement = announcement.value_or(nullptr);
  absl::Status status = announcement.status();
  if (status.ok()) return status;
  ticket->model = sole->name();
  const Ending<NamedTensor> end{
      .metrics = metrics_,
      .task = task,
      .ticket = ticket,
      .model = sole,
      .reply = [&](const auto& answer) { status = answer.status(); }};
  end(status);
  return status;
}

void Tasks::Predict(Request request, Reply<NamedTensor> reply) const {
  Start(kPredictTask, std::move(request), PreparePredict, std::move(reply));
}

void Tasks::Classify(Request request, int top_k, Reply<Classes> reply) const {
  const auto prepare = [&](const ServedModel& model, Request& taken) {
    return PrepareClassify(model, taken, top_k);
  };
  Start(kClassifyTask, std::move(request), prepare, std::move(reply));
}

void Tasks::Detect(Request request, const DetectOptions& options,
                   Reply<Detections> reply) const {
  const auto prepare = [&](const ServedModel& model, Request& taken) {
    return PrepareDetect(model, taken, options);
  };
  Start(kDetectTask, std::move(request), prepare, std::move(reply));
}

}  // namespace inferry
