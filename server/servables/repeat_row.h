// The default of an optional input may have one row, which then stands for each
// row of a request. Thread-safe.

#ifndef SERVER_SERVABLES_REPEAT_ROW_H_
#define SERVER_SERVABLES_REPEAT_ROW_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// `value` as it is, unless its first size is 1.
absl::StatusOr<Tensor> RepeatRow(const Tensor& value, int64_t rows);

}  // namespace inferry

#endif  // SERVER_SERVABLES_REPEAT_ROW_H_
