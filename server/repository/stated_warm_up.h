// Runs the samples in a config's model_warmup. Thread-safe.

#ifndef SERVER_REPOSITORY_STATED_WARM_UP_H_
#define SERVER_REPOSITORY_STATED_WARM_UP_H_

#include <string>

#include "absl/status/status.h"
#include "server/repository/replica.h"
#include "server/repository/signature.h"
#include "server/repository/triton_config.h"

namespace inferry {

// Data files lie in `folder`/warmup. Errors name the sample.
absl::Status RunStatedWarmUp(const inference::ModelConfig& config,
                             const std::string& folder,
                             const Signature& signature, Replica& replica,
                             int width);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_STATED_WARM_UP_H_
