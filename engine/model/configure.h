// Turns configs into a model's specs. Thread-safe.

#ifndef ENGINE_MODEL_CONFIGURE_H_
#define ENGINE_MODEL_CONFIGURE_H_

#include <span>

#include "absl/status/status.h"
#include "engine/graph/describe.h"
#include "engine/model/detector_head.h"
#include "engine/model/layered_config.h"
#include "engine/model/model.h"

namespace inferry {

// Sets the labels, specs and settings of `model`, whose inputs and outputs are
// set already. `activations` has an entry for each output. `heads` are those
// that a config may choose; the model points to its own.
//
// `stated`, the user's config, overrides `own_files` key by key. A section of
// it that does not suit the model is an error. One that only the model's own
// files have is left out, with the reason in Model::unusable_settings, because
// the network can still serve tensors. The keys that an importer reads must
// have been taken out of it.
absl::Status Configure(std::span<const ConfigLayer> own_files,
                       const config::ModelConfig& stated,
                       std::span<const FinalActivation> activations,
                       std::span<const DetectorHead> heads, Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_CONFIGURE_H_
