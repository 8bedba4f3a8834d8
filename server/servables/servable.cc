#include "server/servables/servable.h"

#include <atomic>
#include <utility>

#include "engine/base/status.h"
#include "server/base/log.h"
#include "server/base/text.h"

namespace inferry {

Servable::Servable(ServableInfo info, Metrics& metrics)
    : info_(std::move(info)),
      metrics_(metrics),
      own_metrics_(metrics.AddModel(info_.name)) {}

void Servable::Ask(Query query, absl::StatusOr<Inputs> inputs,
                   const TicketPtr& ticket, Done done, Finish finish) const {
  const Task task = TaskOf(query);
  ticket->timeline.model = name();
  // Start may throw before or after it has handed the request on.
  struct Asked {
    ModelPtr self;
    TicketPtr ticket;
    Done done;
    Finish finish;
    std::atomic<bool> is_answered = false;
  };
  const auto counted = [task, asked = std::make_shared<Asked>(
                                  shared_from_this(), ticket, std::move(done),
                                  std::move(finish))](
                           absl::StatusOr<Results> results) {
    if (asked->is_answered.exchange(true)) return;
    if (results.ok() && asked->finish)
      results =
          CatchExceptions([&] { return asked->finish(*std::move(results)); });
    const absl::Status status =
        asked->self->Count(task, *asked->ticket, results.status());
    asked->done(status.ok() ? std::move(results) : status);
  };
  const absl::Status status = CatchExceptions([&] {
    RETURN_IF_ERROR(Offers(task));
    RETURN_IF_ERROR(inputs.status());
    return Start(std::move(query), *std::move(inputs), ticket, counted);
  });
  if (!status.ok()) counted(status);
}

absl::Status Servable::Count(Task task, Ticket& ticket,
                             const absl::Status& status) const {
  ticket.is_late = absl::IsDeadlineExceeded(status);
  Timeline& timeline = ticket.timeline;
  timeline.answered = Clock::now();
  timeline.task = NameOf(task);
  timeline.model = name();
  timeline.version = version();
  timeline.code = status.code();
  const Clock::duration time = timeline.answered - ticket.arrived;
  metrics_.CountRequest(name(), NameOf(task), status.code());
  own_metrics_.ObserveRequestTime(time);
  statistics_.AddRequest(status.code(), time, ticket.times);
  if (status.ok()) return status;
  absl::Status error = Annotate(status, absl::StrCat("model ", Quoted(name())));
  if (absl::IsInternal(error) && ticket.parent == nullptr)
    LogError(ErrorText(error));
  return error;
}

}  // namespace inferry
