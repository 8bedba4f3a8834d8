#include "engine/import/model_source.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/import/model_files.h"
#include "engine/import/mxnet/file_names.h"
#include "engine/import/native/native_file.h"
#include "engine/model/config_file.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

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
                        OnnxFilesIn(folder).empty() &&
                        PathInside(folder, "onnx").ok();
  return is_below ? folder / "onnx" : folder;
}

// A .params file that is asked for by name decides the epoch.
void TakeEpochOf(const fs::path& path, config::ModelConfig& stated) {
  if (const auto params = mxnet_import::ParseParamsName(path.filename()))
    stated.set_epoch(params->epoch);
}

absl::StatusOr<ModelSource> Locate(const fs::path& given) {
  const fs::path path = FollowPrefix(given);
  const bool is_folder = IsFolder(path);
  if (!is_folder) RETURN_IF_ERROR(CheckFileKind(path));
  ModelSource source = {.folder = is_folder
                                      ? ConfigFolderIn(FollowHubCache(path))
                                      : ConfigFolderOfFile(path),
                        .file = path};
  if (HasConfig(source.folder)) {
    ASSIGN_OR_RETURN(source.stated,
                     ReadConfig(source.folder / kConfigFileName));
  }
  if (source.stated.pipeline_size() > 0) {
    return Invalid((source.folder / kConfigFileName).string(),
                   " is a pipeline, which only inferry-server runs, from a "
                   "folder of its own");
  }
  if (source.stated.has_model_file()) {
    ASSIGN_OR_RETURN(
        const fs::path named,
        Annotate(PathInside(source.folder, source.stated.model_file()),
                 (source.folder / kConfigFileName).string() + ": model_file"));
    if (is_folder) source.file = FollowPrefix(named);
    TakeEpochOf(named, source.stated);
    // The config describes a neighbour of the file that was asked for.
    if (Normalized(FollowPrefix(named)) != Normalized(source.file))
      source.stated.Clear();
  } else if (is_folder) {
    ASSIGN_OR_RETURN(source.file, FindModelFile(source.folder));
    // The folder may itself be onnx/, below its config.
    if (!HasConfig(source.folder) && !IsFolder(source.file))
      return Locate(source.file);
  }
  if (is_folder) RETURN_IF_ERROR(CheckFileKind(source.file));
  TakeEpochOf(given, source.stated);
  return source;
}

std::string StemOf(const fs::path& file) {
  const std::string name = file.filename();
  return mxnet_import::PrefixOfSymbol(name).value_or(
      mxnet_import::StemOfArchive(name).value_or(file.stem()));
}

}  // namespace

fs::path HubFolderOf(const fs::path& file) {
  const fs::path folder = Normalized(file).parent_path();
  const bool is_below =
      folder.filename() == "onnx" && !FileSize(folder / "config.json").ok();
  return is_below ? folder.parent_path() : folder;
}

absl::StatusOr<ModelSource> LocateModel(
    const fs::path& path, std::span<const std::string> config_folders) {
  absl::StatusOr<ModelSource> own = Locate(path);
  const auto outer = std::ranges::find_if(config_folders, HasConfig);
  if (outer == config_folders.end() || HasConfig(own.ok() ? own->folder : path))
    return own;
  ModelSource source = {.folder = *outer};
  const fs::path config = source.folder / kConfigFileName;
  ASSIGN_OR_RETURN(source.stated, ReadConfig(config));
  if (!source.stated.has_model_file() || !IsFolder(path)) {
    RETURN_IF_ERROR(own.status());
    source.file = own->file;
    if (own->stated.has_epoch()) source.stated.set_epoch(own->stated.epoch());
    return source;
  }
  ASSIGN_OR_RETURN(const fs::path named,
                   Annotate(PathInside(path, source.stated.model_file()),
                            config.string() + ": model_file"));
  source.file = FollowPrefix(named);
  TakeEpochOf(named, source.stated);
  RETURN_IF_ERROR(CheckFileKind(source.file));
  return source;
}

std::string ModelNameOf(const std::string& path) {
  const fs::path normal = Normalized(path);
  if (!IsFolder(normal)) return StemOf(FollowPrefix(normal));
  // The cache has models--OWNER--NAME/snapshots/COMMIT.
  const bool is_snapshot = normal.parent_path().filename() == "snapshots";
  const std::string repository =
      (is_snapshot ? normal.parent_path().parent_path() : normal).filename();
  if (!absl::StartsWith(repository, "models--")) return normal.filename();
  return repository.substr(repository.rfind("--") + 2);
}

bool LooksLikeModel(const std::string& path) {
  if (!IsFolder(path) && HasExtension(path, kNativeExtension)) return true;
  if (!IsFolder(path))
    return HasExtension(path, ".onnx") || IsMxnetFile(path) ||
           IsTfliteFile(path);
  const fs::path folder = FollowHubCache(path);
  return FileSize(folder / kConfigFileName).ok() ||
         !absl::IsNotFound(FindModelFile(folder).status());
}

}  // namespace inferry
