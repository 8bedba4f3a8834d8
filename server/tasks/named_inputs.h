// Matching a request's tensors to a model's inputs. Thread-safe.

#ifndef SERVER_TASKS_NAMED_INPUTS_H_
#define SERVER_TASKS_NAMED_INPUTS_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/tensor/data_desc.h"
#include "server/tasks/tasks.h"

namespace inferry {

// A tensor at the place of each input that `wanted` picks, and none elsewhere.
// A tensor needs no name if only one is wanted. InvalidArgument, listing the
// wanted inputs, for any that is missing, repeated or not wanted.
absl::StatusOr<std::vector<std::optional<Tensor>>> PlaceInputs(
    const std::vector<DataDesc>& inputs, absl::FunctionRef<bool(int)> wanted,
    std::vector<NamedTensor> given);

}  // namespace inferry

#endif  // SERVER_TASKS_NAMED_INPUTS_H_
