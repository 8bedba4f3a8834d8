// Tokenised texts as rows. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_TEXT_SOURCE_H_
#define SERVER_SERVABLES_NETWORK_TEXT_SOURCE_H_

#include "absl/status/statusor.h"
#include "server/servables/network/preprocessors.h"

namespace inferry {

// A preprocessor, for inputs that have been through TokenizeTexts.
absl::StatusOr<Rows> PreparedTextRows(const NetworkCall& call, Inputs& inputs);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_TEXT_SOURCE_H_
