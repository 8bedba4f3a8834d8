#include "server/repository/pipeline_config.h"

#include <array>
#include <filesystem>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/model/config_file.h"
#include "engine/model/json.h"
#include "server/base/text.h"

namespace inferry {
namespace {

constexpr int kMostSteps = 64;
constexpr double kMostMargin = 4;

absl::Status CheckRange(const char* key, double value, double most) {
  if (value >= 0 && value <= most) return absl::OkStatus();
  return Invalid("`", key, "` is ", value, "; expected 0 to ", most);
}

absl::StatusOr<PipelineStep> StepOf(const config::PipelineStep& stated,
                                    const std::string& place) {
  // In the order of config::PipelineStep::Task.
  constexpr std::array kTasks = {Task::kDetect, Task::kClassify, Task::kEmbed};
  if (stated.model().empty()) return Invalid("`model` is missing");
  RETURN_IF_ERROR(CheckRange("version", stated.version(), INT32_MAX));
  RETURN_IF_ERROR(CheckRange("min_score", stated.min_score(), 1));
  RETURN_IF_ERROR(CheckRange("min_size", stated.min_size(), kMaxPictureSide));
  RETURN_IF_ERROR(CheckRange("margin", stated.margin(), kMostMargin));
  RETURN_IF_ERROR(CheckTopK(stated.top_k()));
  PipelineStep step = {
      .title = absl::StrCat(place, " (", Quoted(stated.model()), ")"),
      .model = stated.model(),
      .classes = {stated.classes().begin(), stated.classes().end()},
      .min_size = static_cast<float>(stated.min_size()),
      .margin = static_cast<float>(stated.margin()),
      .top_k = stated.top_k()};
  if (stated.has_version()) step.version = absl::StrCat(stated.version());
  if (stated.has_task()) step.task = kTasks[stated.task()];
  if (stated.has_min_score())
    step.min_score = static_cast<float>(stated.min_score());
  return step;
}

}  // namespace

absl::StatusOr<std::vector<PipelineStep>> ReadPipeline(
    const std::string& path, const std::string& folder) {
  std::vector<PipelineStep> steps;
  if (folder.empty()) return steps;
  std::string file = std::filesystem::path(path) / kConfigFileName;
  if (!FileSize(file).ok())
    file = std::filesystem::path(folder) / kConfigFileName;
  // Loading it as a network says what is wrong with a file that is no JSON.
  const absl::StatusOr<Json> json = Json::Read(file);
  if (!json.ok() || (*json)["pipeline"].is_null()) return steps;
  ASSIGN_OR_RETURN(const config::ModelConfig config, ReadConfig(file));
  if (config.pipeline_size() > kMostSteps)
    return Invalid(file, ": a pipeline may have ", kMostSteps, " steps");
  for (const config::PipelineStep& stated : config.pipeline()) {
    const std::string place = absl::StrCat("pipeline[", steps.size(), "]");
    ASSIGN_OR_RETURN(
        PipelineStep step,
        Annotate(StepOf(stated, place), absl::StrCat(file, ": ", place)));
    steps.push_back(std::move(step));
  }
  return steps;
}

std::set<std::string> PipelineMembersIn(const ModelLayout& layout) {
  std::set<std::string> names;
  for (const auto& [number, files] : layout.versions) {
    const auto steps = ReadPipeline(files.path, layout.folder);
    if (!steps.ok()) continue;
    for (const PipelineStep& step : *steps) names.insert(step.model);
  }
  return names;
}

}  // namespace inferry
