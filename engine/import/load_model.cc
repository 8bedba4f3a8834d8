#include "engine/import/load_model.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/graph/describe.h"
#include "engine/import/hub/checkpoint.h"
#include "engine/import/hub/hub_settings.h"
#include "engine/import/model_files.h"
#include "engine/import/onnx/onnx_importer.h"
#include "engine/import/ultralytics.h"
#include "engine/model/config_file.h"
#include "engine/model/configure.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

struct Source {
  fs::path folder;  // Where inferry.json is, if there is one.
  fs::path file;
  config::ModelConfig stated;
};

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

// Absolute, with no "." or last slash.
fs::path Normalized(const fs::path& path) {
  std::error_code error;
  const fs::path normal = fs::absolute(path, error).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool HasConfig(const fs::path& folder) {
  std::error_code error;
  return fs::exists(fs::symlink_status(folder / kConfigFileName, error));
}

// Hub repositories keep their exports in onnx/, so a config may lie on either
// level. It must count whether the path names the folder or the file.
fs::path ConfigFolderOfFile(const fs::path& file) {
  const fs::path folder = Normalized(file).parent_path();
  const bool is_above = !HasConfig(folder) && folder.filename() == "onnx" &&
                        HasConfig(folder.parent_path());
  return is_above ? folder.parent_path() : file.parent_path();
}

fs::path ConfigFolderIn(const fs::path& folder) {
  const bool is_below = !HasConfig(folder) && HasConfig(folder / "onnx") &&
                        OnnxFilesIn(folder).empty();
  return is_below ? folder / "onnx" : folder;
}

absl::StatusOr<Source> Locate(const fs::path& path) {
  const bool is_folder = IsFolder(path);
  if (!is_folder) RETURN_IF_ERROR(CheckFileKind(path));
  Source source = {.folder = is_folder ? ConfigFolderIn(FollowHubCache(path))
                                       : ConfigFolderOfFile(path),
                   .file = path};
  if (HasConfig(source.folder)) {
    ASSIGN_OR_RETURN(source.stated,
                     ReadConfig(source.folder / kConfigFileName));
  }
  if (source.stated.has_model_file()) {
    ASSIGN_OR_RETURN(
        const fs::path named,
        Annotate(PathInside(source.folder, source.stated.model_file()),
                 (source.folder / kConfigFileName).string() + ": model_file"));
    if (is_folder) source.file = named;
    // The config describes a neighbour of the file that was asked for.
    if (Normalized(named) != Normalized(source.file)) source.stated.Clear();
  } else if (is_folder) {
    ASSIGN_OR_RETURN(source.file, FindModelFile(source.folder));
    // The folder may itself be onnx/, below its config.
    if (!HasConfig(source.folder) && !IsFolder(source.file))
      return Locate(source.file);
  }
  if (is_folder) RETURN_IF_ERROR(CheckFileKind(source.file));
  return source;
}

// Hub repositories keep their exports in onnx/, below their configs.
fs::path HubFolderOf(const fs::path& file) {
  const fs::path folder = Normalized(file).parent_path();
  const bool is_below =
      folder.filename() == "onnx" && !FileSize(folder / "config.json").ok();
  return is_below ? folder.parent_path() : folder;
}

absl::StatusOr<OnnxFile> Import(const fs::path& file) {
  if (HasExtension(file, ".onnx")) return ImportOnnx(file);
  ASSIGN_OR_RETURN(auto graph, ImportCheckpoint(file));
  return OnnxFile{.graph = std::move(graph)};
}

absl::StatusOr<Model> Load(const std::string& path) {
  ASSIGN_OR_RETURN(const Source source, Locate(path));
  ASSIGN_OR_RETURN(OnnxFile imported, Import(source.file));
  Model model = {.name = ModelNameOf(path), .graph = std::move(imported.graph)};
  model.inputs = DescribeInputs(*model.graph);
  model.outputs = DescribeOutputs(*model.graph);
  std::vector<FinalActivation> activations(model.outputs.size());
  for (int i = 0; i < std::ssize(activations); ++i) {
    activations[i] = FinalActivationOf(*model.graph, i);
  }
  std::vector<ConfigLayer> own_files =
      ReadHubSettings(HubFolderOf(source.file));
  own_files.push_back(
      ReadUltralyticsSettings(imported.metadata, model.outputs));
  RETURN_IF_ERROR(
      Annotate(Configure(own_files, source.stated, activations, model),
               (source.folder / kConfigFileName).string()));
  return model;
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::string& path) {
  return CatchExceptions([&] { return Load(path); });
}

std::string ModelNameOf(const std::string& path) {
  const fs::path normal = Normalized(path);
  if (!IsFolder(normal)) return normal.stem();
  // The cache has models--OWNER--NAME/snapshots/COMMIT.
  const bool is_snapshot = normal.parent_path().filename() == "snapshots";
  const std::string repository =
      (is_snapshot ? normal.parent_path().parent_path() : normal).filename();
  if (!absl::StartsWith(repository, "models--")) return normal.filename();
  return repository.substr(repository.rfind("--") + 2);
}

bool LooksLikeModel(const std::string& path) {
  if (!IsFolder(path)) return HasExtension(path, ".onnx");
  const fs::path folder = FollowHubCache(path);
  return FileSize(folder / kConfigFileName).ok() ||
         !absl::IsNotFound(FindModelFile(folder).status());
}

}  // namespace inferry
