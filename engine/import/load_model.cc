#include "engine/import/load_model.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "engine/base/checkpoint.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/graph/describe.h"
#include "engine/graph/fold_budget.h"
#include "engine/import/hub/checkpoint.h"
#include "engine/import/hub/hub_settings.h"
#include "engine/import/hub/text_settings.h"
#include "engine/import/model_files.h"
#include "engine/import/model_source.h"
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

OwnFiles LoadOnnxOrHub(const ModelSource& source, Model& model) {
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

OwnFiles LoadMxnet(ModelSource& source, std::span<const DataDesc> request,
                   Model& model) {
  ASSIGN_OR_RETURN(MxnetCheckpoint imported,
                   ImportMxnet(source.file, source.stated, request));
  model = std::move(imported.model);
  source.stated.clear_epoch();
  source.stated.clear_inputs();
  source.stated.clear_random_seed();
  return std::move(imported.own_files);
}

OwnFiles LoadTflite(const ModelSource& source,
                    std::span<const DataDesc> request, Model& model) {
  ASSIGN_OR_RETURN(TfliteFile imported, ImportTflite(source.file, request));
  model = std::move(imported.model);
  return std::move(imported.own_files);
}

OwnFiles LoadByFormat(ModelSource& source, std::span<const DataDesc> request,
                      Model& model) {
  if (IsMxnetFile(source.file)) return LoadMxnet(source, request, model);
  if (IsTfliteFile(source.file)) return LoadTflite(source, request, model);
  return LoadOnnxOrHub(source, model);
}

// An export whose texts cannot be read still serves tensors.
absl::Status ConfigureText(const ModelSource& source, Model& model) {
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

absl::StatusOr<Model> Load(const std::string& path, ModelSource source,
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

absl::StatusOr<Model> LocateAndLoad(
    const std::string& path, std::span<const DataDesc> request,
    std::span<const std::string> config_folders, IfStateful if_stateful,
    std::span<const std::string> stated_inputs) {
  const FoldBudget folds;
  absl::StatusOr<Model> model = CatchExceptions([&]() -> absl::StatusOr<Model> {
    ASSIGN_OR_RETURN(ModelSource source, LocateModel(path, config_folders));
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
  } else if (IsFolder(fs::path(path) / "model.onnx")) {
    // Triton's place for a model that has external data.
    own += "/model.onnx";
  }
  std::vector<std::string> config_folders;
  if (own != path) config_folders.push_back(path);
  if (own != folder && !folder.empty()) config_folders.push_back(folder);
  return LocateAndLoad(own, {}, config_folders, IfStateful::kLoad,
                       stated_inputs);
}

}  // namespace inferry
