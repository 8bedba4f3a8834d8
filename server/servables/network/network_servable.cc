#include "server/servables/network/network_servable.h"

#include <utility>

#include "engine/base/status.h"
#include "engine/runtime/context.h"
#include "server/servables/network/heads.h"
#include "server/servables/network/text_heads.h"
#include "server/servables/network/tokenizing.h"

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
  void OnBatchEnded(int64_t rows, const JobTimes& times) override {
    owner_.statistics().AddBatchTimes(rows, times);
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
  if (model_->text().spec() == nullptr) return;
  tokenizing_ = std::make_unique<WorkQueue>(scheduler_);
  text_metrics_ = metrics.AddTextModel(name());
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

NetworkCall NetworkServable::CallFor(Ticket& ticket) const {
  return {*model_, signature(), metrics(), ticket,
          text_metrics_ ? &*text_metrics_ : nullptr};
}

absl::Status NetworkServable::Start(Query query, Inputs inputs,
                                    const TicketPtr& ticket, Done done) const {
  if (inputs.texts)
    return StartTexts(std::move(query), std::move(inputs), ticket, done);
  return StartRows(query, std::move(inputs), ticket, std::move(done));
}

absl::Status NetworkServable::StartTexts(Query query, Inputs inputs,
                                         const TicketPtr& ticket,
                                         const Done& done) const {
  struct Pending {
    Query query;
    TextBatch batch;
    std::vector<PreparedText> prepared;
    std::vector<SpelledTokens> spelled;
  };
  RETURN_IF_ERROR(CheckTextQuery(model_->text(), query));
  const auto pending = std::make_shared<Pending>(
      Pending{std::move(query), std::move(inputs.texts).value_or(TextBatch())});
  RETURN_IF_ERROR(ticket->HoldInputs(
      BytesToHoldTexts(*model_->text().spec(), pending->batch)));
  const auto tokenize = [call = CallFor(*ticket), pending] {
    const StageTimer timer(call.ticket.timeline, RequestStage::kDecode);
    if (const auto* spelling = std::get_if<TokenizeQuery>(&pending->query)) {
      ASSIGN_OR_RETURN(pending->spelled,
                       SpellTokens(call, pending->batch, *spelling));
    } else {
      ASSIGN_OR_RETURN(pending->prepared, TokenizeTexts(call, pending->batch));
    }
    return absl::OkStatus();
  };
  const auto go_on = [this, pending, ticket, done](absl::Status status) {
    if (status.ok() && TaskOf(pending->query) == Task::kTokenize)
      return done(Results(std::move(pending->spelled)));
    if (status.ok()) {
      ticket->caller.is_later_step = true;
      status = CatchExceptions([&] {
        return StartRows(pending->query,
                         {.texts = std::move(pending->batch),
                          .prepared_texts = std::move(pending->prepared)},
                         ticket, done);
      });
    }
    if (!status.ok()) done(status);
  };
  tokenizing_->Submit(pending->batch.ByteSize(), ticket->caller, tokenize,
                      go_on);
  return absl::OkStatus();
}

absl::Status NetworkServable::StartRows(const Query& query, Inputs inputs,
                                        const TicketPtr& ticket,
                                        Done done) const {
  const NetworkCall call = CallFor(*ticket);
  ASSIGN_OR_RETURN(Rows rows,
                   Preprocess(call, TaskOf(query), std::move(inputs)));
  RETURN_IF_ERROR(ticket->HoldInputs(rows.source->ByteSize()));
  ASSIGN_OR_RETURN(const std::shared_ptr<OutputReader> head,
                   StartHead(call, query, std::move(rows.layout)));
  const auto* const detect = std::get_if<DetectOptions>(&query);
  const std::optional<BoxFilter> filter =
      detect != nullptr ? model_->vision().FilterFor(*detect) : std::nullopt;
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
                .times = &ticket->times,
                .timeline = &ticket->timeline,
                .min_score = filter ? filter->min_score : 0});
  return absl::OkStatus();
}

}  // namespace inferry
