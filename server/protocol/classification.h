// The protocol's classification extension. Thread-safe.

#ifndef SERVER_PROTOCOL_CLASSIFICATION_H_
#define SERVER_PROTOCOL_CLASSIFICATION_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"
#include "server/protocol/wire_tensor.h"

namespace inferry {

// The `count` highest of `scores`, or of each of its rows if it `has_rows`, as
// "value:index" or "value:index:label". Ties go to the lower index, and NaN
// comes last.
absl::StatusOr<Strings> TopClasses(const Tensor& scores, bool has_rows,
                                   uint64_t count,
                                   std::span<const std::string> labels);

}  // namespace inferry

#endif  // SERVER_PROTOCOL_CLASSIFICATION_H_
