// Fits config.pbtxt's tensors to a model's. Thread-safe.

#ifndef SERVER_REPOSITORY_CONFIGURED_SIGNATURE_H_
#define SERVER_REPOSITORY_CONFIGURED_SIGNATURE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"
#include "server/repository/signature.h"
#include "server/repository/triton_config.h"

namespace inferry {

// `inputs` and `outputs` are the network's, whose batch may have been opened.
// If `ranks_vary`, the outputs may have any shape. Label files are read from
// `folder`. Fails where the config and the model disagree.
absl::StatusOr<Signature> SignatureOf(const inference::ModelConfig& config,
                                      const std::string& folder,
                                      const Model& model,
                                      const std::vector<DataDesc>& inputs,
                                      const std::vector<DataDesc>& outputs,
                                      bool ranks_vary);

// `config` with all that it left out.
ConfigPtr Completed(const inference::ModelConfig& config,
                    const std::string& name, const Signature& signature);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_CONFIGURED_SIGNATURE_H_
