// What a path stands for: the file to load, its inferry.json and the model's
// name. Thread-safe.

#ifndef ENGINE_IMPORT_MODEL_SOURCE_H_
#define ENGINE_IMPORT_MODEL_SOURCE_H_

#include <filesystem>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/config.pb.h"

namespace inferry {

struct ModelSource {
  std::filesystem::path folder;  // Where inferry.json is, if there is one.
  std::filesystem::path file;
  config::ModelConfig stated;
  std::span<const std::string> stated_inputs;  // As LoadVersion's.
};

// The arguments are as LoadModel's. A config from one of `config_folders` names
// its model_file from where `path` is.
absl::StatusOr<ModelSource> LocateModel(
    const std::filesystem::path& path,
    std::span<const std::string> config_folders);

// Hub repositories keep their exports in onnx/, below their configs.
std::filesystem::path HubFolderOf(const std::filesystem::path& file);

// The folder's name, the file's stem or the MXNet prefix; the repository's name
// for a snapshot in the Hugging Face cache.
std::string ModelNameOf(const std::string& path);

// Whether `path` is a model's file or folder, rather than something else that
// lies among models. Reads no weights, so LoadModel may still refuse it.
bool LooksLikeModel(const std::string& path);

}  // namespace inferry

#endif  // ENGINE_IMPORT_MODEL_SOURCE_H_
