// Prepares a model with state for sequences, from what the model itself says
// and from Triton's sequence_batching. Thread-safe.

#ifndef SERVER_REPOSITORY_SEQUENCE_CONFIG_H_
#define SERVER_REPOSITORY_SEQUENCE_CONFIG_H_

#include <string>

#include "absl/status/status.h"
#include "engine/model/model.h"
#include "server/repository/triton_config.h"
#include "server/servables/signature.h"

namespace inferry {

// Sets `signature.sequencing` if the model needs it, and removes the ports that
// the server then serves itself. Data files lie in `folder`/initial_state.
absl::Status AddSequencing(const inference::ModelConfig& config,
                           const std::string& folder, Model& model,
                           Signature& signature);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_SEQUENCE_CONFIG_H_
