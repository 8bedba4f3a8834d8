// Requests that give one sample as a flat array for each input, to a model that
// takes them. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_FLAT_ARRAYS_H_
#define SERVER_SERVABLES_NETWORK_FLAT_ARRAYS_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/data_desc.h"
#include "server/servables/query.h"

namespace inferry {

// If `tensors` are all f32 or all f64 arrays of one axis, and each input fixes
// the size of a sample, gives them the inputs' shapes and types, and returns
// the type that they had. An array of another length is an error.
absl::StatusOr<std::optional<DType>> ShapeFlatArrays(
    std::span<const DataDesc> inputs, std::vector<Tensor>& tensors);

// Makes each output a flat array of `dtype`.
absl::Status Flatten(DType dtype, std::vector<NamedTensor>& outputs);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_FLAT_ARRAYS_H_
