// prefix-NNNN.params, in every generation of the format. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_PARAMS_H_
#define ENGINE_IMPORT_MXNET_PARAMS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"

namespace inferry::mxnet_import {

// By the variable's name, without "arg:" or "aux:".
using Params = std::map<std::string, Tensor>;

// Sparse arrays are made dense, and those that hold nothing are left out.
absl::StatusOr<Params> ParseParams(absl::string_view bytes);

// The element type that MXNet numbers `flag`.
absl::StatusOr<DType> DTypeOfFlag(int64_t flag);

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_PARAMS_H_
