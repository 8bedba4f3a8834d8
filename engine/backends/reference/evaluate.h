// The definition of every core operation: plain loops, in double precision or
// 64-bit integers. Every fast kernel is tested against it. Long work passes
// checkpoints, and ends with the error of one. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_EVALUATE_H_
#define ENGINE_BACKENDS_REFERENCE_EVALUATE_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry::reference {

// Checks the operands and returns new outputs. Every size in `op` must be
// constant. If, Loop and ReadSizes are the runtime's to run.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Op& op,
                                             std::span<const Tensor> inputs);

// The same into outputs of the types that InferTypes gave for these operands.
absl::Status EvaluateInto(const Op& op, std::span<const Tensor> inputs,
                          std::span<Tensor> outputs);

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_EVALUATE_H_
