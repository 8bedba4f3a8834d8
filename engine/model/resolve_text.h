// Ties what a folder says about texts to a network's inputs and outputs.
// Thread-safe.

#ifndef ENGINE_MODEL_RESOLVE_TEXT_H_
#define ENGINE_MODEL_RESOLVE_TEXT_H_

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace inferry {

// Whether every input is one that tokens fill, and one is their ids.
bool TakesOnlyTokens(const Model& model);

// Completes `spec`, and adds the settings that it shows. Errors name the tensor
// that does not fit.
absl::Status ResolveText(TextSpec spec, Model& model);

}  // namespace inferry

#endif  // ENGINE_MODEL_RESOLVE_TEXT_H_
