// Fits config.pbtxt's tensors to a model's. Thread-safe.

#ifndef SERVER_REPOSITORY_CONFIGURED_SIGNATURE_H_
#define SERVER_REPOSITORY_CONFIGURED_SIGNATURE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "inference/model_config.pb.h"
#include "server/repository/triton_config.h"
#include "server/servables/signature.h"

namespace inferry {

inference::DataType DataTypeOf(const WirePort& port);
// Fails, naming both, unless a config's type is the model's.
absl::Status CheckDataType(inference::DataType stated, DType dtype);

// Adds the ports to a signature that has the model's view. Label files are read
// from `folder`. Fails where the config and the model disagree.
absl::Status AddPorts(const inference::ModelConfig& config,
                      const std::string& folder, const Model& model,
                      Signature& signature);

// For an ensemble, whose config alone says what it takes and gives.
absl::StatusOr<Signature> EnsembleSignature(
    const inference::ModelConfig& config, const std::string& folder);

// `config` with all that it left out.
ConfigPtr Completed(const inference::ModelConfig& config,
                    const std::string& name, const Signature& signature);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_CONFIGURED_SIGNATURE_H_
