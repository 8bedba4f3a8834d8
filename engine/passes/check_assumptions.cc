#include "engine/passes/check_assumptions.h"

#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/specialization.h"
#include "engine/passes/rewriter.h"

namespace inferry {

Rewritten CheckAssumptions(const std::shared_ptr<const Graph>& graph) {
  if (graph->specialization() == nullptr) return graph;
  Rewriter r(*graph);
  Value zero = r.Scalar(DType::kI64, 0);
  for (const Assumption& assumed : graph->specialization()->assumptions) {
    const Dim holds = assumed.answer ? assumed.question : 1 - assumed.question;
    r.SetName(assumed.node);
    zero = Checked(r, zero, r.Cast(r.FromSizes({holds}), DType::kBool),
                   "its rank depends on the inputs' sizes, and this file was "
                   "made for other sizes; use the original model");
  }
  // Ends the segment, so that no other step is planned for the wrong sizes.
  zero = r.Reshape(r.FromSizes(r.ToSizes(zero)), {});
  for (const Node& node : graph->nodes()) {
    r.SetName(node.name);
    const Values outputs = r.EmitAll(node.op, r.Map(node.inputs));
    for (size_t i = 0; i < outputs.size(); ++i)
      r.Replace(node.outputs[i], outputs[i]);
  }
  // Unlike a Check, a gather does not hide the activation before it.
  for (const Port& port : graph->outputs()) {
    r.Output(port.name,
             Gather(r, Unsqueeze(r, r.Map(port.value), {0}), zero, 0));
  }
  return std::move(r).Finish();
}

}  // namespace inferry
