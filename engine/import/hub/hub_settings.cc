#include "engine/import/hub/hub_settings.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "engine/import/hub/image_processor.h"
#include "engine/import/hub/timm_settings.h"
#include "engine/model/json.h"
#include "engine/model/labels.h"

namespace inferry {
namespace {

using config::ModelConfig;

// By model_type: whether class scores come from a softmax or from sigmoids.
constexpr std::array kSoftmaxDetectors = {"detr", "table-transformer", "yolos"};
constexpr std::array kSigmoidDetectors = {
    "rt_detr", "rt_detr_v2", "d_fine", "conditional_detr", "deformable_detr"};

absl::Status ReadIdToLabel(const Json& names, ModelConfig& config) {
  for (const std::string& key : names.Keys()) {
    int id = 0;
    if (!absl::SimpleAtoi(key, &id) || id < 0 || id >= kMaxLabels) {
      return Invalid("id2label has the key \"", key,
                     "\", which is no class id");
    }
    while (config.label_names_size() <= id) config.add_label_names();
    config.set_label_names(id, names[key].String());
  }
  return absl::OkStatus();
}

absl::Status ReadDetectorHead(const Json& json, ModelConfig& config) {
  const std::string type = json["model_type"].String();
  if (std::ranges::count(kSoftmaxDetectors, type) > 0) {
    config.mutable_detector()->set_head(config::Detector::DETR);
  } else if (std::ranges::count(kSigmoidDetectors, type) > 0 &&
             json["use_focal_loss"].Bool(true)) {
    config.mutable_detector()->set_head(config::Detector::RT_DETR);
  } else {
    return Invalid("the head of model_type \"", type, "\" is not known");
  }
  return absl::OkStatus();
}

void ReadClassifierHead(const Json& json, ModelConfig& config) {
  const std::string problem = json["problem_type"].String();
  config::Classifier& classifier = *config.mutable_classifier();
  if (problem == "regression") {
    classifier.set_activation(config::Classifier::NONE);
  } else if (problem == "multi_label_classification" ||
             config.label_names_size() == 1) {
    classifier.set_activation(config::Classifier::SIGMOID);
  }
}

// An export may leave the class token among the others.
void ReadDinov2Head(std::span<const DataDesc> outputs,
                    config::Embedder& embedder) {
  const bool is_pooled =
      std::ranges::count(outputs, "pooler_output", &DataDesc::name) > 0;
  embedder.set_output(is_pooled ? "pooler_output" : "last_hidden_state");
  if (!is_pooled) embedder.set_first_token(true);
}

absl::Status ReadModelConfig(const Json& json,
                             std::span<const DataDesc> outputs,
                             ModelConfig& config) {
  RETURN_IF_ERROR(ReadIdToLabel(json["id2label"], config));
  if (json["pretrained_cfg"].is_object())
    return ReadTimmSettings(json, outputs, config);
  // With no architecture named, labels show that the model has its type's head.
  if (json["architectures"].Items().empty() && config.label_names_size() > 0 &&
      !ReadDetectorHead(json, config).ok()) {
    ReadClassifierHead(json, config);
  }
  for (const Json& item : json["architectures"].Items()) {
    const std::string architecture = item.String();
    if (absl::StrContains(architecture, "ForImageClassification")) {
      ReadClassifierHead(json, config);
    } else if (absl::EndsWith(architecture, "ForObjectDetection")) {
      RETURN_IF_ERROR(ReadDetectorHead(json, config));
    } else if (architecture == "Dinov2Model") {
      config.clear_label_names();
      ReadDinov2Head(outputs, *config.mutable_embedder());
    }
  }
  return absl::OkStatus();
}

void AddLayer(const std::filesystem::path& file,
              absl::FunctionRef<absl::Status(const Json&, ModelConfig&)> read,
              std::vector<ConfigLayer>& layers) {
  const absl::StatusOr<Json> json = Json::Read(file);
  if (absl::IsNotFound(json.status())) return;
  ConfigLayer& layer = layers.emplace_back();
  layer.source = file.filename();
  absl::Status status = json.status();
  if (json.ok()) {
    status = read(*json, layer.config);
    // A value of the wrong type is the cause of whatever followed it.
    status =
        Annotate(json->status().ok() ? status : json->status(), layer.source);
  }
  if (status.ok()) return;
  layer.config.Clear();
  layer.unusable = std::string(status.message());
}

}  // namespace

std::vector<ConfigLayer> ReadHubSettings(const std::filesystem::path& folder,
                                         std::span<const DataDesc> outputs) {
  std::vector<ConfigLayer> layers;
  std::string model_type;
  AddLayer(
      folder / "config.json",
      [&](const Json& json, ModelConfig& config) {
        model_type = json["model_type"].String();
        return ReadModelConfig(json, outputs, config);
      },
      layers);
  // transformers prefers the processor that is nested here, as a whole.
  // A file that cannot be read may hold it, so the older file is no stand-in.
  const std::filesystem::path newer = folder / "processor_config.json";
  if (const absl::StatusOr<Json> json = Json::Read(newer);
      json.ok() ? !(*json)["image_processor"].is_null()
                : !absl::IsNotFound(json.status())) {
    AddLayer(
        newer,
        [&](const Json& whole, ModelConfig& config) {
          return ReadImageProcessor(whole["image_processor"], model_type,
                                    *config.mutable_image());
        },
        layers);
    return layers;
  }
  AddLayer(
      folder / "preprocessor_config.json",
      [&](const Json& json, ModelConfig& config) {
        return ReadImageProcessor(json, model_type, *config.mutable_image());
      },
      layers);
  return layers;
}

}  // namespace inferry
