#include "engine/import/hub/checkpoint.h"

#include <string>
#include <utility>
#include <vector>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/import/hub/detr.h"
#include "engine/import/hub/resnet.h"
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
  return Unsupported(
      "the architecture \"", name,
      "\" does not load from safetensors (only ResNetForImageClassification, "
      "ViTForImageClassification and DetrForObjectDetection do); put an ONNX "
      "export of it in the folder");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Graph>> ImportCheckpoint(
    const std::filesystem::path& weights) {
  const std::string config_path = weights.parent_path() / "config.json";
  ASSIGN_OR_RETURN(const Json config, Json::Read(config_path));
  ASSIGN_OR_RETURN(const BuildFunction build,
                   Annotate(BuilderFor(config), config_path));
  ASSIGN_OR_RETURN(const Safetensors tensors, Safetensors::Open(weights));
  Builder builder(reference::Evaluate);
  Layers layers(builder, tensors);
  build(layers, config);
  RETURN_IF_ERROR(Annotate(config.status(), config_path));
  return Annotate(std::move(builder).Finish(), weights.string());
}

}  // namespace inferry
