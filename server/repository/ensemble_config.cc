#include "server/repository/ensemble_config.h"

#include <utility>

#include "engine/base/status.h"
#include "inference/model_config.pb.h"

namespace inferry {

bool IsEnsemble(const inference::ModelConfig& config) {
  return config.platform() == "ensemble" || config.has_ensemble_scheduling();
}

absl::Status CheckEnsemble(const inference::ModelConfig& config) {
  if (config.platform() != "ensemble")
    return Invalid("ensemble_scheduling needs platform: \"ensemble\"");
  if (config.ensemble_scheduling().step().empty())
    return Invalid("an ensemble needs ensemble_scheduling with a step");
  for (const auto& [field, is_set] :
       {std::pair("instance_group", !config.instance_group().empty()),
        std::pair("optimization", config.has_optimization()),
        std::pair("model_warmup", !config.model_warmup().empty())}) {
    if (is_set)
      return Invalid("an ensemble may not have ", field, "; its members may");
  }
  return absl::OkStatus();
}

std::vector<StatedStep> StepsOf(const inference::ModelConfig& config) {
  std::vector<StatedStep> steps;
  for (const auto& step : config.ensemble_scheduling().step()) {
    steps.push_back(
        {step.model_name(),
         step.model_version() < 0 ? "" : absl::StrCat(step.model_version()),
         {step.input_map().begin(), step.input_map().end()},
         {step.output_map().begin(), step.output_map().end()}});
  }
  return steps;
}

}  // namespace inferry
