// The settings that Ultralytics' exporters leave in a model's metadata.
// Thread-safe.

#ifndef ENGINE_IMPORT_ULTRALYTICS_H_
#define ENGINE_IMPORT_ULTRALYTICS_H_

#include <map>
#include <span>
#include <string>

#include "engine/model/layered_config.h"
#include "engine/tensor/data_desc.h"

namespace inferry {

bool IsUltralytics(const std::map<std::string, std::string>& metadata);

// Empty for the metadata of any other exporter.
ConfigLayer ReadUltralyticsSettings(
    const std::map<std::string, std::string>& metadata,
    std::span<const DataDesc> inputs, std::span<const DataDesc> outputs);

}  // namespace inferry

#endif  // ENGINE_IMPORT_ULTRALYTICS_H_
