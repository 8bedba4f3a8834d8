#include "engine/import/hub/sentence_modules.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numbers>
#include <string>
#include <utility>

#include "engine/base/status.h"
#include "engine/import/hub/safetensors.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

constexpr size_t kMaxModules = 16;
constexpr const char* kEmbeddingName = "sentence_embedding";

// In the order of TokenPooling.
constexpr const char* kOldPoolingKeys[] = {
    "pooling_mode_cls_token",           "pooling_mode_max_tokens",
    "pooling_mode_mean_tokens",         "pooling_mode_mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"};

constexpr std::pair<const char*, double (*)(double)> kDenseActivations[] = {
    {"Identity", [](double x) { return x; }},
    {"Tanh", [](double x) { return std::tanh(x); }},
    {"ReLU", [](double x) { return std::max(x, 0.0); }},
    {"GELU",
     [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"SiLU", [](double x) { return x / (1 + std::exp(-x)); }},
};

absl::Status ReadPooling(const Json& config, TextSpec& spec) {
  const std::vector<Json> modes = config["pooling_mode"].Items();
  if (modes.size() > std::size(kTokenPoolingNames))
    return Invalid("pooling_mode lists too many modes");
  for (const Json& mode : modes) {
    const auto* const found =
        std::ranges::find(kTokenPoolingNames, mode.String());
    if (found == std::end(kTokenPoolingNames))
      return Unsupported("the pooling_mode ", mode.Dump(), " is not supported");
    spec.pooling.push_back(
        static_cast<TokenPooling>(found - std::begin(kTokenPoolingNames)));
  }
  for (size_t i = 0; modes.empty() && i < std::size(kOldPoolingKeys); ++i) {
    if (config[kOldPoolingKeys[i]].Bool(false))
      spec.pooling.push_back(static_cast<TokenPooling>(i));
  }
  if (spec.pooling.empty()) spec.pooling = {TokenPooling::kMean};
  spec.pools_prompt = config["include_prompt"].Bool(true);
  return absl::OkStatus();
}

absl::StatusOr<EmbeddingStage> ReadDense(HubFolder& folder,
                                         const std::string& place,
                                         const Json& config) {
  if (config["use_residual"].Bool(false))
    return Unsupported("use_residual is not supported");
  const std::string function =
      LastPartOf(config["activation_function"].String("Tanh"));
  const auto* const found = std::ranges::find_if(
      kDenseActivations,
      [&](const auto& entry) { return entry.first == function; });
  if (found == std::end(kDenseActivations))
    return Unsupported("the activation_function \"", function,
                       "\" is not supported");
  if (!folder.Has(place + "/model.safetensors"))
    return Unsupported(
        "it has no model.safetensors; save the model again with a current "
        "sentence-transformers");
  ASSIGN_OR_RETURN(const std::string path,
                   folder.PathOf(place + "/model.safetensors"));
  ASSIGN_OR_RETURN(const Safetensors tensors, Safetensors::Open(path));
  ASSIGN_OR_RETURN(const Tensor weights, tensors.ReadFloats("linear.weight"));
  if (weights.rank() != 2 || weights.size() == 0)
    return Invalid("linear.weight is ", TypeString(weights), ", and no matrix");
  std::vector<float> bias(weights.shape()[0]);
  if (config["bias"].Bool(true)) {
    ASSIGN_OR_RETURN(const Tensor stated, tensors.ReadFloats("linear.bias"));
    if (stated.size() != std::ssize(bias))
      return Invalid("linear.bias does not fit linear.weight");
    bias = ToVector<float>(stated);
  }
  return EmbeddingStage{weights, std::move(bias), found->second};
}

absl::Status ReadModule(HubFolder& folder, size_t index,
                        const std::string& type, const std::string& place,
                        TextSpec& spec) {
  if (index == 0 && type == "Transformer") {
    if (place.empty() || place == ".") return absl::OkStatus();
    return Unsupported(
        "it must lie in the folder itself; save the model again with a current "
        "sentence-transformers");
  }
  const bool is_supported =
      spec.head == TextHead::kEmbedding &&
      (index == 1 ? type == "Pooling"
                  : index > 1 && (type == "Dense" || type == "Normalize" ||
                                  type == "Dropout"));
  if (!is_supported) {
    return Unsupported(
        "it is not supported there; an embedding model may have Transformer, "
        "Pooling, and then Dense and Normalize");
  }
  if (type == "Dropout") return absl::OkStatus();
  const std::string name = place + "/config.json";
  if (type != "Normalize" && !folder.Has(name))
    return absl::NotFoundError(name + " is missing");
  ASSIGN_OR_RETURN(const Json config, folder.ReadObject(name));
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (config[key].String(kEmbeddingName) != kEmbeddingName)
      return Unsupported(key, " ", config[key].Dump(), " is not supported");
  }
  if (type == "Pooling") return ReadPooling(config, spec);
  ASSIGN_OR_RETURN(
      spec.stages.emplace_back(),
      type == "Dense" ? ReadDense(folder, place, config) : EmbeddingStage());
  return absl::OkStatus();
}

}  // namespace

std::string LastPartOf(const std::string& python_name) {
  return python_name.substr(python_name.rfind('.') + 1);
}

absl::Status ReadSentenceModules(HubFolder& folder, TextSpec& spec) {
  ASSIGN_OR_RETURN(const std::vector<Json> modules,
                   folder.ReadList("modules.json"));
  if (modules.size() > kMaxModules)
    return Invalid("modules.json may list ", kMaxModules, " modules");
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string type = modules[i]["type"].String();
    // Another package's class of the same name may do anything.
    const bool is_own = type.starts_with("sentence_transformers.");
    RETURN_IF_ERROR(
        Annotate(ReadModule(folder, i, is_own ? LastPartOf(type) : "",
                            modules[i]["path"].String(), spec),
                 absl::StrCat("modules.json: module ", i, ", \"", type, "\"")));
  }
  if (spec.head == TextHead::kEmbedding && spec.pooling.empty())
    return Unsupported("modules.json has no Pooling module");
  for (; !spec.stages.empty() && !spec.stages.back().weights;
       spec.stages.pop_back())
    spec.normalizes = true;
  return absl::OkStatus();
}

}  // namespace inferry
