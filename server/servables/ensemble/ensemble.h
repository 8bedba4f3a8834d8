// Triton's ensemble as a servable. Its members are looked up for each request,
// so any of them may be swapped while it serves.

#ifndef SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_H_
#define SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_H_

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/servables/ensemble/ensemble_plan.h"
#include "server/servables/ensemble/step_gate.h"
#include "server/servables/servable.h"

namespace inferry {

// Thread-safe.
class Ensemble final : public Servable {
 public:
  // A `max_inflight` of 0 is no limit. `metrics` must outlive it.
  Ensemble(ServableInfo info, EnsemblePlan plan, size_t max_inflight,
           FindModel find, Metrics& metrics);

  absl::Status Offers(Task task) const override;
  absl::Status CheckMembers() const override;
  size_t nesting() const override { return plan_.nesting; }
  void Sweep(Clock::duration max_queue_time) const override {
    for (StepGate& gate : gates_) gate.Sweep(Clock::now(), max_queue_time);
  }
  std::string ListContexts() const override { return "its members' contexts"; }
  std::string UnbatchableReason() const override {
    return "it is an ensemble, whose members form their own batches";
  }
  std::vector<StepReport> ListSteps() const override;
  // Which members a request needs is known only once it has been read.
  absl::StatusOr<std::shared_ptr<const Announcement>> Screen(
      const Caller& /*caller*/) const override {
    return nullptr;
  }

 private:
  absl::Status Start(Query query, Inputs inputs, const TicketPtr& ticket,
                     Done done) const override;
  // Each step's, if all serve and still fit the plan.
  absl::StatusOr<std::vector<ModelPtr>> FindMembers() const;

  const EnsemblePlan plan_;
  const FindModel find_;
  mutable std::deque<StepGate> gates_;  // For each step, or none.

  mutable std::mutex mutex_;
  mutable std::vector<std::weak_ptr<const Servable>> checked_members_;
  mutable absl::Status members_fit_;
};

}  // namespace inferry

#endif  // SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_H_
