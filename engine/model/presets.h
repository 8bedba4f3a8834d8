// Each family's own preprocessing and head, by the name that `preset` gives.
// Thread-safe.

#ifndef ENGINE_MODEL_PRESETS_H_
#define ENGINE_MODEL_PRESETS_H_

#include "absl/status/statusor.h"
#include "engine/model/config.pb.h"
#include "engine/model/layered_config.h"
#include "engine/model/model.h"

namespace inferry {

// The layer of `stated`'s preset. The sizes that `model` fixes or `stated`
// gives come before the family's usual ones, and the labels in `known` before
// its usual labels.
absl::StatusOr<ConfigLayer> LayerOfPreset(const config::ModelConfig& stated,
                                          const config::ModelConfig& known,
                                          const Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_PRESETS_H_
