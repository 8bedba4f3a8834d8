// What a Hugging Face folder's files say about texts. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_TEXT_SETTINGS_H_
#define ENGINE_IMPORT_HUB_TEXT_SETTINGS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/config.pb.h"
#include "engine/model/text_spec.h"

namespace inferry {

// Whether the folder has a config.json, and a tokenizer that we might read.
bool HasTextFiles(const std::filesystem::path& folder);

// The files that ReadTextSettings reads if they are there, besides config.json,
// the vocabulary and those of the modules.
std::vector<std::string> TextSettingsFiles();

// All that ResolveText does not set. `stated` is the user's, and wins. What
// cannot be honoured is refused by name.
absl::StatusOr<TextSpec> ReadTextSettings(const std::filesystem::path& folder,
                                          const config::Text& stated);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_TEXT_SETTINGS_H_
