// What a Hugging Face folder's configs say about labels, pictures and heads.
// Thread-safe.

#ifndef ENGINE_IMPORT_HUB_HUB_SETTINGS_H_
#define ENGINE_IMPORT_HUB_HUB_SETTINGS_H_

#include <filesystem>
#include <span>
#include <vector>

#include "engine/model/layered_config.h"

namespace inferry {

// A layer each for config.json and the image processor's config, where they
// exist. One that cannot be followed exactly gives only the reason.
std::vector<ConfigLayer> ReadHubSettings(
    const std::filesystem::path& folder,
    std::span<const DataDesc> outputs = {});

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_HUB_SETTINGS_H_
