// Reads an MXNet checkpoint. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_MXNET_IMPORTER_H_
#define ENGINE_IMPORT_MXNET_MXNET_IMPORTER_H_

#include <filesystem>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/layered_config.h"
#include "engine/model/model.h"

namespace inferry {

struct MxnetCheckpoint {
  // Its graph, its inputs and outputs, how requests may differ from those, and
  // the settings that chose them.
  Model model;
  // What the checkpoint's own files say, for Configure.
  std::vector<ConfigLayer> own_files;
};

// `path` is a symbol or an archive. `stated` gives the epoch, the inputs and
// the seed, and `request` is as for LoadModel. Errors name the file at fault.
absl::StatusOr<MxnetCheckpoint> ImportMxnet(const std::filesystem::path& path,
                                            const config::ModelConfig& stated,
                                            std::span<const DataDesc> request);

}  // namespace inferry

#endif  // ENGINE_IMPORT_MXNET_MXNET_IMPORTER_H_
