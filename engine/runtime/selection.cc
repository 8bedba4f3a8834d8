#include "engine/runtime/selection.h"

#include <algorithm>
#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/graph/infer_types.h"
#include "engine/runtime/probe_budget.h"
#include "engine/tensor/convert.h"

namespace inferry {

size_t SelectionBytes(const Op& op, std::span<const Tensor> inputs) {
  if (IsAnyOf<op::NonZero>(op))
    return sizeof(int64_t) * inputs[0].size() * (2 + 2 * inputs[0].rank());
  if (!IsAnyOf<op::NonMaxSuppression>(op) || inputs[1].size() == 0) return 0;
  const Shape& scores = inputs[1].shape();
  const int64_t kept =
      std::clamp<int64_t>(ToVector<int64_t>(inputs[2])[0], 0, scores[2]);
  return sizeof(float) * (inputs[0].size() + inputs[1].size()) +
         sizeof(int64_t) * 2 * 3 * scores[0] * scores[1] * kept;
}

double SelectionWork(const Op& op, std::span<const Tensor> inputs) {
  double visits = 0;
  if (IsAnyOf<op::NonZero>(op)) visits = inputs[0].size();
  if (IsAnyOf<op::NonMaxSuppression>(op) && inputs[1].size() > 0) {
    const int64_t kept = std::clamp<int64_t>(ToVector<int64_t>(inputs[2])[0], 0,
                                             inputs[1].shape()[2]);
    visits = static_cast<double>(inputs[1].size()) * kept;
  }
  return kReferenceSlowdown * visits;
}

absl::StatusOr<std::vector<Tensor>> RunSelection(const Step& step,
                                                 std::span<const Tensor> inputs,
                                                 Team& team) {
  if (!step.kernel.select) return reference::Evaluate(step.node.op, inputs);
  std::vector<Type> types;
  for (const Tensor& input : inputs)
    types.push_back({input.dtype(), ToDims(input.shape())});
  RETURN_IF_ERROR(InferTypes(step.node.op, types).status());
  ASSIGN_OR_RETURN(Tensor selected, step.kernel.select(inputs, team));
  return std::vector{std::move(selected)};
}

}  // namespace inferry
