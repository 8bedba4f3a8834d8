// Builds the graph of a Hugging Face checkpoint. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_CHECKPOINT_H_
#define ENGINE_IMPORT_HUB_CHECKPOINT_H_

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

namespace inferry {

class Graph;

// `weights` is a safetensors file with a config.json beside it. An architecture
// other than ResNet and DETR is refused by name.
absl::StatusOr<std::shared_ptr<const Graph>> ImportCheckpoint(
    const std::filesystem::path& weights);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_CHECKPOINT_H_
