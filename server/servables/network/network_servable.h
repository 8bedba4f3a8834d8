// One network as a servable: a preprocessor makes rows, they wait in the
// model's queue, and a head reads the outputs of their batches.

#ifndef SERVER_SERVABLES_NETWORK_NETWORK_SERVABLE_H_
#define SERVER_SERVABLES_NETWORK_NETWORK_SERVABLE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/scheduling/scheduler.h"
#include "server/scheduling/work_queue.h"
#include "server/servables/network/loaded_network.h"
#include "server/servables/network/preprocessors.h"
#include "server/servables/servable.h"

namespace inferry {

// Thread-safe. `scheduler` and `metrics` must outlive it.
class NetworkServable final : public Servable {
 public:
  // Where one of the model's replicas runs.
  struct Site {
    Executor* executor = nullptr;
    RowCost row_cost;
  };

  // With a site for each replica.
  NetworkServable(ServableInfo info, std::unique_ptr<LoadedNetwork> model,
                  const std::vector<Site>& sites, QueuePolicy policy,
                  Scheduler& scheduler, Metrics& metrics);
  ~NetworkServable() override;

  absl::Status Offers(Task task) const override;
  const LoadedNetwork* network() const override { return model_.get(); }
  std::string ListContexts() const override;
  std::string UnbatchableReason() const override {
    return model_->packs_texts() ? "" : model_->network().unbatchable_reason();
  }
  std::vector<StepReport> ListSteps() const override {
    return model_->network().steps();
  }
  MemoryReport MeasureMemory() const override { return model_->memory(); }
  absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      const Caller& caller) const override {
    return scheduler_.Screen(*queue_, caller);
  }

 private:
  class Target;

  absl::Status Start(Query query, Inputs inputs, const TicketPtr& ticket,
                     Done done) const override;
  NetworkCall CallFor(Ticket& ticket) const;
  // These call `done` unless they fail. The first leads to the second.
  absl::Status StartTexts(Query query, Inputs inputs, const TicketPtr& ticket,
                          const Done& done) const;
  absl::Status StartRows(const Query& query, Inputs inputs,
                         const TicketPtr& ticket, Done done) const;

  const std::unique_ptr<LoadedNetwork> model_;
  Scheduler& scheduler_;
  std::vector<std::unique_ptr<Target>> targets_;
  ModelQueue* queue_ = nullptr;
  // Of a text model.
  std::unique_ptr<WorkQueue> tokenizing_;
  std::optional<TextMetrics> text_metrics_;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_NETWORK_SERVABLE_H_
