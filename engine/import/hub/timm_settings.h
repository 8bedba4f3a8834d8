// What the config.json of a timm model says. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_TIMM_SETTINGS_H_
#define ENGINE_IMPORT_HUB_TIMM_SETTINGS_H_

#include <span>

#include "absl/status/status.h"
#include "engine/model/config.pb.h"
#include "engine/model/json.h"
#include "engine/tensor/data_desc.h"

namespace inferry {

// For a config that has a `pretrained_cfg`: the transform that timm evaluates
// with, the labels, and the heads that the network's `outputs` allow.
absl::Status ReadTimmSettings(const Json& json,
                              std::span<const DataDesc> outputs,
                              config::ModelConfig& config);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_TIMM_SETTINGS_H_
