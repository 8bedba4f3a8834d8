// A model's settings as an inferry.json. Thread-safe.

#ifndef ENGINE_IMPORT_NATIVE_CONFIG_TEXT_H_
#define ENGINE_IMPORT_NATIVE_CONFIG_TEXT_H_

#include <string>

#include "engine/model/layered_config.h"
#include "engine/model/model.h"

namespace inferry::native {

// States the labels and all that is in force for pictures, defaults too, so
// that no other file is needed. Says nothing of where the model is to run.
std::string ConfigText(const Model& model);

// What a saved model's folder implies besides its `stated` config.
ConfigLayer SettingsOfFolder(const config::ModelConfig& stated);

// Whether ConfigText has an `image`. It has none that still lacks the user's
// word.
bool KeepsImageSettings(const Model& model);

}  // namespace inferry::native

#endif  // ENGINE_IMPORT_NATIVE_CONFIG_TEXT_H_
