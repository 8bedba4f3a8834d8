// Steps whose data decide the size of their result: NonZero and
// NonMaxSuppression. Thread-safe.

#ifndef ENGINE_RUNTIME_SELECTION_H_
#define ENGINE_RUNTIME_SELECTION_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/program.h"

namespace inferry {

// The most that one needs: a wide copy of what it searches, and each result
// twice. 0 for any other operation.
size_t SelectionBytes(const Op& op, std::span<const Tensor> inputs);
// The most work that it takes, as a ProbeBudget counts it.
double SelectionWork(const Op& op, std::span<const Tensor> inputs);

absl::StatusOr<std::vector<Tensor>> RunSelection(const Step& step,
                                                 std::span<const Tensor> inputs,
                                                 Team& team);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_SELECTION_H_
