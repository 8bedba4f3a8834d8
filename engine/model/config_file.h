// Reads inferry.json. Thread-safe.

#ifndef ENGINE_MODEL_CONFIG_FILE_H_
#define ENGINE_MODEL_CONFIG_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/model/config.pb.h"

namespace inferry {

inline constexpr const char* kConfigFileName = "inferry.json";

// Errors name the key and what it takes. Whether the values suit the model is
// for Configure to say.
absl::StatusOr<config::ModelConfig> ParseConfig(const std::string& text);

// Also reads the label file that it names into label_names.
absl::StatusOr<config::ModelConfig> ReadConfig(const std::string& path);

}  // namespace inferry

#endif  // ENGINE_MODEL_CONFIG_FILE_H_
