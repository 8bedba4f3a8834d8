// The steps of Configure. Each checks one section of a config against the
// model, and leaves in it just the keys in force, defaults included.
// Thread-safe.

#ifndef ENGINE_MODEL_RESOLVE_H_
#define ENGINE_MODEL_RESOLVE_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/describe.h"
#include "engine/model/config.pb.h"
#include "engine/model/detector_head.h"
#include "engine/model/model.h"

namespace inferry {

absl::StatusOr<std::vector<AuxiliaryInput>> ResolveAuxiliaryInputs(
    const config::ModelConfig& config, const Model& model);

// These need the model's labels and auxiliary inputs.
absl::StatusOr<ImageSpec> ResolveImage(config::Image& image,
                                       const Model& model);
absl::StatusOr<DetectorSpec> ResolveDetector(
    config::Detector& detector, std::span<const DetectorHead> heads,
    const Model& model);
absl::StatusOr<ClassifierSpec> ResolveClassifier(
    config::Classifier& classifier,
    std::span<const FinalActivation> activations, const Model& model);
absl::StatusOr<EmbedderSpec> ResolveEmbedder(config::Embedder& embedder,
                                             const Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_RESOLVE_H_
