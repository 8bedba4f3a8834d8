// What the parameters of an inference request mean. Unknown ones are ignored,
// as the protocol asks. Errors name the parameter. Thread-safe.

#ifndef SERVER_PROTOCOL_PARAMETERS_H_
#define SERVER_PROTOCOL_PARAMETERS_H_

#include <cstdint>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/protocol/inference.h"

namespace inferry {

using Parameter =
    std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string>;

absl::StatusOr<uint64_t> AsCount(absl::string_view name,
                                 const Parameter& value);
absl::StatusOr<bool> AsFlag(absl::string_view name, const Parameter& value);

absl::Status SetRequestParameter(absl::string_view name, const Parameter& value,
                                 InferRequest& request);
absl::Status SetPlaceParameter(absl::string_view name, const Parameter& value,
                               SharedPlace& place);
absl::Status SetOutputParameter(absl::string_view name, const Parameter& value,
                                AskedOutput& output);

}  // namespace inferry

#endif  // SERVER_PROTOCOL_PARAMETERS_H_
