// Builds the graph of a Hugging Face checkpoint. Thread-safe.

#ifndef ENGINE_IMPORT_HUB_CHECKPOINT_H_
#define ENGINE_IMPORT_HUB_CHECKPOINT_H_

#include <filesystem>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/model/config.pb.h"
#include "engine/model/json.h"
#include "engine/model/text_spec.h"

namespace inferry {

class Graph;

struct ImportedCheckpoint {
  std::shared_ptr<const Graph> graph;
  std::optional<TextSpec> text;  // Of an encoder; not yet resolved.
};

// Whether ImportCheckpoint knows the architecture of this config.json.
bool BuildsFromSafetensors(const Json& config);

// `weights` is a safetensors file or the list of its shards, with a config.json
// beside it. An architecture that is not known is refused by name.
absl::StatusOr<ImportedCheckpoint> ImportCheckpoint(
    const std::filesystem::path& weights, const config::Text& stated);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_CHECKPOINT_H_
