#include "server/servables/network/network_servable.h"

#include <utility>

#include "engine/base/status.h"
#include "engine/runtime/context.h"
#include "server/servables/network/heads.h"
#include "server/servables/network/preprocessors.h"

namespace inferry {

// A replica, with the counting of its batches.
class NetworkServable::Target final : public BatchTarget {
 public:
  Target(const NetworkServable& owner, size_t replica, ContextMetrics metrics)
      : owner_(owner), replica_(replica), context_metrics_(metrics) {}

  absl::StatusOr<std::vector<Tensor>> Run(const BatchRun& run) override {
    const Clock::time_point start = Clock::now();
    auto outputs = owner_.model_->Run(replica_, run);
    if (outputs.ok()) owner_.statistics().AddBatch(run.rows);
    owner_.metrics().ObserveRun(run.rows, Clock::now() - start);
    context_metrics_.CountRows(run.rows);
    return outputs;
  }
  void OnQueueDepth(int64_t requests) override {
    owner_.statistics().SetPending(requests);
  }
  void OnWaitEnded(Clock::duration waited) override {
    owner_.metrics().ObserveQueueTime(waited);
  }

 private:
  const NetworkServable& owner_;
  const size_t replica_;
  const ContextMetrics context_metrics_;
};

NetworkServable::NetworkServable(ServableInfo info,
                                 std::unique_ptr<LoadedNetwork> model,
                                 const std::vector<Site>& sites,
                                 QueuePolicy policy, Scheduler& scheduler,
                                 Metrics& metrics)
    : Servable(std::move(info), metrics),
      model_(std::move(model)),
      scheduler_(scheduler) {
  std::vector<Placement> placements;
  for (size_t i = 0; i < sites.size(); ++i) {
    targets_.push_back(std::make_unique<Target>(
        *this, i,
        metrics.AddContext(name(), model_->replica(i).context().name())));
    placements.push_back(
        {*sites[i].executor, *targets_.back(), sites[i].row_cost});
  }
  queue_ = &scheduler_.AddQueue(placements, std::move(policy));
}

NetworkServable::~NetworkServable() { scheduler_.RemoveQueue(*queue_); }

absl::Status NetworkServable::Offers(Task task) const {
  return CheckHasHead(*model_, task);
}

std::string NetworkServable::ListContexts() const {
  std::string list;
  for (size_t i = 0; i < model_->replica_count(); ++i) {
    absl::StrAppend(&list, i > 0 ? ", " : "",
                    model_->replica(i).context().name());
  }
  return list;
}

absl::Status NetworkServable::Start(Query query, Inputs inputs,
                                    const TicketPtr& ticket, Done done) const {
  const NetworkCall call = {*model_, signature(), metrics(), *ticket};
  ASSIGN_OR_RETURN(Rows rows,
                   Preprocess(call, TaskOf(query), std::move(inputs)));
  ASSIGN_OR_RETURN(const std::shared_ptr<OutputReader> head,
                   StartHead(call, query, std::move(rows.layout)));
  RETURN_IF_ERROR(ticket->HoldInputs(rows.source->ByteSize()));
  scheduler_.Submit(
      *queue_, {.source = std::move(rows.source),
                .sink = [&reader = *head](
                            auto... given) { return reader.Read(given...); },
                .caller = ticket->caller,
                .finish =
                    [head, done = std::move(done)](const absl::Status& status) {
                      if (!status.ok()) return done(status);
                      done(CatchExceptions([&] { return head->Collect(); }));
                    },
                .times = &ticket->times});
  return absl::OkStatus();
}

}  // namespace inferry
