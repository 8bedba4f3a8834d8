// One request's way through an ensemble. Thread-safe.

#ifndef SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_RUN_H_
#define SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_RUN_H_

#include <deque>
#include <optional>
#include <vector>

#include "server/servables/ensemble/ensemble_plan.h"
#include "server/servables/ensemble/step_gate.h"
#include "server/servables/servable.h"

namespace inferry {

// What it refers to lasts for as long as `done` does.
struct EnsembleRequest {
  const EnsemblePlan& plan;
  const Signature& signature;
  std::deque<StepGate>& gates;    // For each step, or none.
  std::vector<ModelPtr> members;  // For each step. Null if it is not needed.
  std::vector<std::optional<WireValue>> inputs;  // Unset if left out.
  int64_t rows;              // 1 if the ensemble has no batch axis.
  std::vector<int> outputs;  // Those of the ensemble's that are wanted.
  TicketPtr ticket;
  Servable::Done done;
};

// Never waits. Each step goes to its member, with a child ticket, as soon as
// its inputs exist. Tensors are shared, and let go once their last reader has
// ended. The first failure cancels the other steps.
void RunEnsemble(EnsembleRequest request);

}  // namespace inferry

#endif  // SERVER_SERVABLES_ENSEMBLE_ENSEMBLE_RUN_H_
