// What a config.pbtxt says of an ensemble's steps. Thread-safe.

#ifndef SERVER_REPOSITORY_ENSEMBLE_CONFIG_H_
#define SERVER_REPOSITORY_ENSEMBLE_CONFIG_H_

#include <vector>

#include "absl/status/status.h"
#include "server/repository/triton_config.h"
#include "server/servables/ensemble/ensemble_plan.h"

namespace inferry {

bool IsEnsemble(const inference::ModelConfig& config);

// Refuses the fields that an ensemble may not have.
absl::Status CheckEnsemble(const inference::ModelConfig& config);

// None unless it is an ensemble.
std::vector<StatedStep> StepsOf(const inference::ModelConfig& config);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_ENSEMBLE_CONFIG_H_
