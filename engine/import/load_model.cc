#include "engine/import/load_model.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "engine/base/checkpoint.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/graph/describe.h"
#include "engine/graph/fold_budget.h"
#include "engine/import/hub/checkpoint.h"
#include "engine/import/hub/hub_settings.h"
#include "engine/import/hub/text_settings.h"
#include "engine/import/model_files.h"
#include "engine/import/mxnet/file_names.h"
#include "engine/import/mxnet/mxnet_importer.h"
#include "engine/import/native/config_text.h"
#include "engine/import/native/native_file.h"
#include "engine/import/onnx/onnx_importer.h"
#include "engine/import/tflite/tflite_importer.h"
#include "engine/import/ultralytics.h"
#include "engine/model/config_file.h"
#include "engine/model/configure.h"
#include "engine/model/configure_state.h"
#include "engine/model/labels.h"
#include "engine/model/resolve_text.h"
#include "engine/tensor/convert.h"
#include "engine/vision/detector_heads.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

struct Source {
  fs::path folder;  // Where inferry.json is, if there is one.
  fs::path file;
  config::ModelConfig stated;
  std::span<const std::string> stated_inputs;  // As LoadVersion's.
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
                        OnnxFilesIn(folder).empty() &&
                        PathInside(folder, "onnx").ok();
  return is_below ? folder / "onnx" : folder;
}

// A .params file that is asked for by name decides the epoch.
void TakeEpochOf(const fs::path& path, config::ModelConfig& stated) {
  if (const auto params = mxnet_import::ParseParamsName(path.filename()))
    stated.set_epoch(params->epoch);
}

absl::StatusOr<Source> Locate(const fs::path& given) {
  const fs::path path = FollowPrefix(given);
  const bool is_folder = IsFolder(path);
  if (!is_folder) RETURN_IF_ERROR(CheckFileKind(path));
  Source source = {.folder = is_folder ? ConfigFolderIn(FollowHubCache(path))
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

// Hub repositories keep their exports in onnx/, below their configs.
fs::path HubFolderOf(const fs::path& file) {
  const fs::path folder = Normalized(file).parent_path();
  const bool is_below =
      folder.filename() == "onnx" && !FileSize(folder / "config.json").ok();
  return is_below ? folder.parent_path() : folder;
}

// RapidOCR's exports of PaddleOCR hold a character on each line.
ConfigLayer ReadAlphabet(const std::map<std::string, std::string>& metadata) {
  ConfigLayer layer = {.source = "ONNX metadata"};
  if (const auto found = metadata.find("character"); found != metadata.end()) {
    const auto alphabet = ParseLabels(found->second);
    if (alphabet.ok()) {
      layer.config.mutable_label_names()->Assign(alphabet->begin(),
                                                 alphabet->end());
    } else {
      layer.unusable = absl::StrCat("its metadata \"character\": ",
                                    alphabet.status().message());
    }
  }
  return layer;
}

// Each of these sets a model's graph, inputs and outputs, and returns what its
// own files say.
using OwnFiles = absl::StatusOr<std::vector<ConfigLayer>>;

OwnFiles LoadOnnxOrHub(const Source& source, Model& model) {
  if (HasExtension(source.file, kNativeExtension)) {
    ASSIGN_OR_RETURN(model, ImportNative(source.file));
    return std::vector{native::SettingsOfFolder(source.stated)};
  }
  OnnxFile imported;
  if (HasExtension(source.file, ".onnx")) {
    ASSIGN_OR_RETURN(imported, ImportOnnx(source.file, source.stated_inputs));
  } else {
    ASSIGN_OR_RETURN(ImportedCheckpoint checkpoint,
                     ImportCheckpoint(source.file, source.stated.text()));
    imported.graph = std::move(checkpoint.graph);
    model.text = std::move(checkpoint.text);
  }
  model.graph = std::move(imported.graph);
  model.input_defaults = std::move(imported.input_defaults);
  model.inputs = DescribeInputs(*model.graph);
  model.outputs = DescribeOutputs(*model.graph);
  std::vector<ConfigLayer> own_files =
      ReadHubSettings(HubFolderOf(source.file), model.outputs);
  own_files.emplace_back(ConfigLayer{.source = "the model's classes"})
      .config.mutable_label_names()
      ->Assign(imported.class_names.begin(), imported.class_names.end());
  own_files.push_back(ReadAlphabet(imported.metadata));
  own_files.push_back(
      ReadUltralyticsSettings(imported.metadata, model.inputs, model.outputs));
  return own_files;
}

OwnFiles LoadMxnet(Source& source, std::span<const DataDesc> request,
                   Model& model) {
  ASSIGN_OR_RETURN(MxnetCheckpoint imported,
                   ImportMxnet(source.file, source.stated, request));
  model = std::move(imported.model);
  source.stated.clear_epoch();
  source.stated.clear_inputs();
  source.stated.clear_random_seed();
  return std::move(imported.own_files);
}

OwnFiles LoadTflite(const Source& source, std::span<const DataDesc> request,
                    Model& model) {
  ASSIGN_OR_RETURN(TfliteFile imported, ImportTflite(source.file, request));
  model = std::move(imported.model);
  return std::move(imported.own_files);
}

OwnFiles LoadByFormat(Source& source, std::span<const DataDesc> request,
                      Model& model) {
  if (IsMxnetFile(source.file)) return LoadMxnet(source, request, model);
  if (IsTfliteFile(source.file)) return LoadTflite(source, request, model);
  return LoadOnnxOrHub(source, model);
}

// A config from elsewhere names its model_file from where `path` is.
absl::StatusOr<Source> Locate(const fs::path& path,
                              std::span<const std::string> config_folders) {
  absl::StatusOr<Source> own = Locate(path);
  const auto outer = std::ranges::find_if(config_folders, HasConfig);
  if (outer == config_folders.end() || HasConfig(own.ok() ? own->folder : path))
    return own;
  Source source = {.folder = *outer};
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

// An export whose texts cannot be read still serves tensors.
absl::Status ConfigureText(const Source& source, Model& model) {
  fs::path folder = HubFolderOf(source.file);
  // An export often has copies of some files, but not of those on pooling.
  if (folder.filename() == "onnx" && HasTextFiles(folder.parent_path()) &&
      FileSize(folder.parent_path() / "modules.json").ok())
    folder = folder.parent_path();
  if (std::optional<TextSpec> of_encoder =
          std::exchange(model.text, std::nullopt))
    return Annotate(ResolveText(*std::move(of_encoder), model),
                    folder.string());
  const bool is_asked_for = source.stated.has_text();
  if (!TakesOnlyTokens(model) || !HasTextFiles(folder)) {
    if (!is_asked_for) return absl::OkStatus();
    return Invalid((source.folder / kConfigFileName).string(),
                   ": text needs a network that takes input_ids, with "
                   "config.json and its tokenizer beside it");
  }
  absl::StatusOr<TextSpec> spec =
      ReadTextSettings(folder, source.stated.text());
  const absl::Status status =
      spec.ok() ? ResolveText(*std::move(spec), model) : spec.status();
  if (is_asked_for) return Annotate(status, folder.string());
  model.text_refusal = std::string(status.message());
  return absl::OkStatus();
}

absl::StatusOr<Model> Load(const std::string& path, Source source,
                           std::span<const DataDesc> request,
                           IfStateful if_stateful) {
  Model model;
  ASSIGN_OR_RETURN(const std::vector<ConfigLayer> own_files,
                   LoadByFormat(source, request, model));
  model.name = ModelNameOf(path);
  std::vector<FinalActivation> activations(model.outputs.size());
  for (int i = 0; i < std::ssize(activations); ++i) {
    activations[i] = FinalActivationOf(*model.graph, i);
  }
  const std::string config = source.folder / kConfigFileName;
  RETURN_IF_ERROR(Annotate(ConfigureState(source.stated, model), config));
  source.stated.clear_state();
  RETURN_IF_ERROR(Annotate(
      Configure(own_files, source.stated, activations, DetectorHeads(), model),
      config));
  RETURN_IF_ERROR(ConfigureText(source, model));
  if (model.carried_state.empty()) return model;
  RETURN_IF_ERROR(if_stateful == IfStateful::kLoad
                      ? ExposeTfliteState(source.file, model)
                      : Annotate(model.CheckLoneRequest(), path));
  return model;
}

std::string StemOf(const fs::path& file) {
  const std::string name = file.filename();
  return mxnet_import::PrefixOfSymbol(name).value_or(
      mxnet_import::StemOfArchive(name).value_or(file.stem()));
}

absl::StatusOr<Model> LocateAndLoad(
    const std::string& path, std::span<const DataDesc> request,
    std::span<const std::string> config_folders, IfStateful if_stateful,
    std::span<const std::string> stated_inputs) {
  const FoldBudget folds;
  absl::StatusOr<Model> model = CatchExceptions([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(Source source, Locate(path, config_folders));
    source.stated_inputs = stated_inputs;
    return Load(path, std::move(source), request, if_stateful);
  });
  // Importers try other ways after a failure, so they may hide a stop.
  RETURN_IF_ERROR(Checkpoint());
  return model;
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::string& path,
                                std::span<const DataDesc> request,
                                std::span<const std::string> config_folders,
                                IfStateful if_stateful) {
  return LocateAndLoad(path, request, config_folders, if_stateful, {});
}

absl::StatusOr<Model> LoadVersion(const std::string& path,
                                  const std::string& folder,
                                  const std::string& file_name,
                                  std::span<const std::string> stated_inputs) {
  std::string own = path;
  if (!file_name.empty()) {
    ASSIGN_OR_RETURN(
        own, Annotate(PathInside(path, file_name), "default_model_filename"));
  } else if (IsFolder(path + "/model.onnx")) {
    // Triton's place for a model that has external data.
    own += "/model.onnx";
  }
  std::vector<std::string> config_folders;
  if (own != path) config_folders.push_back(path);
  if (own != folder && !folder.empty()) config_folders.push_back(folder);
  return LocateAndLoad(own, {}, config_folders, IfStateful::kLoad,
                       stated_inputs);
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
