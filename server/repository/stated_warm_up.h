// Runs the samples in a config's model_warmup. Thread-safe.

#ifndef SERVER_REPOSITORY_STATED_WARM_UP_H_
#define SERVER_REPOSITORY_STATED_WARM_UP_H_

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/repository/triton_config.h"
#include "server/servables/signature.h"

namespace inferry {

using RunSample = absl::FunctionRef<absl::Status(std::span<const Tensor>)>;

// Data files lie in `folder`/warmup. Errors name the sample.
absl::Status RunStatedWarmUp(const inference::ModelConfig& config,
                             const std::string& folder,
                             const Signature& signature, RunSample run);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_STATED_WARM_UP_H_
