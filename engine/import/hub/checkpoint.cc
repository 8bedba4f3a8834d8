#include "engine/import/hub/checkpoint.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/import/hub/detr.h"
#include "engine/import/hub/dinov2.h"
#include "engine/import/hub/resnet.h"
#include "engine/import/hub/text_encoder.h"
#include "engine/import/hub/text_settings.h"
#include "engine/import/hub/vit.h"

namespace inferry {
namespace {

using BuildFunction = void (*)(Layers& layers, const Json& config);

absl::StatusOr<BuildFunction> BuilderFor(const Json& config) {
  const std::vector<Json> listed = config["architectures"].Items();
  // timm's configs name theirs under another key.
  const std::string name =
      listed.empty()
          ? config["architecture"].String(config["model_type"].String())
          : listed[0].String();
  if (name == "ResNetForImageClassification" || name == "resnet")
    return BuildResNetClassifier;
  if (name == "DetrForObjectDetection" || name == "detr") return BuildDetr;
  if (name == "ViTForImageClassification" || name == "vit")
    return BuildVitClassifier;
  if (name == "Dinov2Model" || name == "dinov2") return BuildDinov2;
  if (IsTimmResNet(config["architecture"].String()) &&
      (listed.empty() || name == "TimmWrapperForImageClassification"))
    return BuildTimmResNet;
  return Unsupported(
      "the architecture \"", name,
      "\" does not load from safetensors (only ResNetForImageClassification, "
      "ViTForImageClassification, DetrForObjectDetection, Dinov2Model, timm's "
      "plain ResNets and the text encoders "
      "BERT, DistilBERT, RoBERTa, XLM-R, MPNet and ModernBERT do); put an ONNX "
      "export of it in the folder");
}

}  // namespace

bool BuildsFromSafetensors(const Json& config) {
  return (EncoderFamilyOf(config) != nullptr && config["auto_map"].is_null()) ||
         BuilderFor(config).ok();
}

absl::StatusOr<ImportedCheckpoint> ImportCheckpoint(
    const std::filesystem::path& weights, const config::Text& stated) {
  const std::string config_path = weights.parent_path() / "config.json";
  ASSIGN_OR_RETURN(const Json config, Json::Read(config_path));
  ImportedCheckpoint imported;
  std::function<void(Layers&, const Json&)> build;
  if (const EncoderFamily* const family = EncoderFamilyOf(config)) {
    const std::filesystem::path folder =
        std::filesystem::absolute(weights).parent_path();
    ASSIGN_OR_RETURN(imported.text, Annotate(ReadTextSettings(folder, stated),
                                             folder.string()));
    build = [&, family](Layers& layers, const Json& json) {
      BuildTextEncoder(layers, json, *family, *imported.text);
    };
  } else {
    ASSIGN_OR_RETURN(build, Annotate(BuilderFor(config), config_path));
  }
  ASSIGN_OR_RETURN(const Safetensors tensors, Safetensors::Open(weights));
  Builder builder(reference::Evaluate);
  Layers layers(builder, tensors);
  build(layers, config);
  RETURN_IF_ERROR(Annotate(config.status(), config_path));
  ASSIGN_OR_RETURN(imported.graph,
                   Annotate(std::move(builder).Finish(), weights.string()));
  return imported;
}

}  // namespace inferry
