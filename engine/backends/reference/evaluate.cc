#include "engine/backends/reference/evaluate.h"

#include "engine/backends/reference/operations.h"
#include "engine/base/status.h"
#include "engine/graph/infer_types.h"

namespace inferry::reference {

absl::StatusOr<std::vector<Tensor>> Evaluate(const Op& op,
                                             std::span<const Tensor> inputs) {
  std::vector<Type> operands;
  for (const Tensor& input : inputs)
    operands.push_back({input.dtype(), ToDims(input.shape())});
  ASSIGN_OR_RETURN(const std::vector<Type> results, InferTypes(op, operands));
  std::vector<Tensor> outputs;
  if (IsAnyOf<op::NonZero>(op)) {
    ASSIGN_OR_RETURN(outputs.emplace_back(), FindNonZero(inputs[0]));
    return outputs;
  }
  if (IsAnyOf<op::NonMaxSuppression>(op)) {
    ASSIGN_OR_RETURN(outputs.emplace_back(), SuppressOverlaps(inputs));
    return outputs;
  }
  for (const Type& result : results) {
    const std::optional<Shape> shape = ConstantShape(result.dims);
    if (!shape) return absl::InternalError("an output's size is not constant");
    if (IsAnyOf<op::Reshape>(op))
      return std::vector{inputs[0].Reshaped(*shape)};
    ASSIGN_OR_RETURN(outputs.emplace_back(),
                     Tensor::Uninitialized(result.dtype, *shape));
  }
  RETURN_IF_ERROR(EvaluateInto(op, inputs, outputs));
  return outputs;
}

absl::Status EvaluateInto(const Op& op, std::span<const Tensor> inputs,
                          std::span<Tensor> outputs) {
  if (!outputs.empty() && outputs[0].size() == 0) return absl::OkStatus();
  return std::visit(
      [&](const auto& attributes) {
        if constexpr (requires { Run(attributes, inputs, outputs); }) {
          return Run(attributes, inputs, outputs);
        } else {
          return absl::InternalError(
              "the operation has no outputs of fixed size");
        }
      },
      op);
}

}  // namespace inferry::reference
