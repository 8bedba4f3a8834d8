// The image processors of transformers, as image configs. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_IMAGE_PROCESSOR_H_
#define ENGINE_IMPORT_HUB_IMAGE_PROCESSOR_H_

#include <string>

#include "absl/status/status.h"
#include "engine/model/config.pb.h"
#include "engine/model/json.h"

namespace inferry {

// `json` is a preprocessor_config.json. Where it names no processor,
// `model_type` decides. Refuses a processor or a setting that it cannot follow.
absl::Status ReadImageProcessor(const Json& json, const std::string& model_type,
                                config::Image& image);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_IMAGE_PROCESSOR_H_
