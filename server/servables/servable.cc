#include "server/servables/servable.h"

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
                   const TicketPtr& ticket, Done done) const {
  const Task task = TaskOf(query);
  ticket->model = name();
  Done counted = [self = shared_from_this(), task, ticket,
                  done = std::move(done)](absl::StatusOr<Results> results) {
    const absl::Status status = self->Count(task, *ticket, results.status());
    done(status.ok() ? std::move(results) : status);
  };
  const absl::Status status = CatchExceptions([&] {
    RETURN_IF_ERROR(Offers(task));
    RETURN_IF_ERROR(inputs.status());
    return Start(std::move(query), *std::move(inputs), ticket, counted);
  });
  if (!status.ok() && counted) counted(status);
}

absl::Status Servable::Count(Task task, Ticket& ticket,
                             const absl::Status& status) const {
  ticket.is_late = absl::IsDeadlineExceeded(status);
  const Clock::duration time = Clock::now() - ticket.arrived;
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
