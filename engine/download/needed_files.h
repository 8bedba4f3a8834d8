// Which of a repository's files a model needs. Thread-safe.

#ifndef ENGINE_DOWNLOAD_NEEDED_FILES_H_
#define ENGINE_DOWNLOAD_NEEDED_FILES_H_

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/download/hub_client.h"

namespace inferry {

// Calls `fetch` with each, after which it must be in `snapshot`: the configs
// decide about the rest. Returns the path for LoadModel. Weights that Inferry
// builds itself come before an ONNX export.
absl::StatusOr<std::string> FetchNeededFiles(
    const HubFiles& files, const std::filesystem::path& snapshot,
    absl::FunctionRef<absl::Status(const std::string& name)> fetch);

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_NEEDED_FILES_H_
