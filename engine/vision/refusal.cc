#include "engine/vision/refusal.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/vision/detector_heads.h"

namespace inferry {
namespace {

constexpr const char* kLabelsStarter =
    R"(  "labels": "<a file with a class name on each line>")";
constexpr const char* kImageStarter = R"(  "image": {
    "resize": "<stretch, letterbox, letterbox_top_left, short_side, center_crop or none>",
    "pad": 0,
    "channels": "<RGB, BGR or GRAY>",
    "mean": [0],
    "std": [1]
  })";
constexpr const char* kClassifierStarter =
    R"(  "classifier": { "activation": "<softmax, sigmoid or none>" })";

constexpr const char* kEmbedderStarter =
    R"(  "embedder": { "output": "<the output with a vector for each picture>" })";

std::string DetectorStarter() {
  std::vector<absl::string_view> names;
  for (const DetectorHead& head : DetectorHeads()) names.push_back(head.name);
  return absl::StrCat("  \"detector\": {\n    \"head\": \"<",
                      absl::StrJoin(names.begin(), names.end() - 1, ", "),
                      " or ", names.back(), ">\"\n  }");
}

std::string Starter(VisionTask task, const Model& model) {
  std::vector<std::string> sections;
  if ((task == VisionTask::kDetect || task == VisionTask::kClassify) &&
      model.labels.empty()) {
    sections.emplace_back(kLabelsStarter);
  }
  if (!model.image) sections.emplace_back(kImageStarter);
  if (task == VisionTask::kDetect && !model.detector)
    sections.push_back(DetectorStarter());
  if (task == VisionTask::kClassify && !model.classifier)
    sections.emplace_back(kClassifierStarter);
  if (task == VisionTask::kEmbed && !model.embedder)
    sections.emplace_back(kEmbedderStarter);
  return absl::StrCat("{\n", absl::StrJoin(sections, ",\n"), "\n}");
}

std::string Reason(const Model& model) {
  if (!model.unusable_settings.empty()) return model.unusable_settings;
  if (!model.image) return "its files do not say how to prepare a picture";
  return "its files do not say how to read its outputs";
}

const char* Verb(VisionTask task) {
  if (task == VisionTask::kDetect) return "detect objects";
  if (task == VisionTask::kEmbed) return "embed pictures";
  return task == VisionTask::kClassify ? "classify pictures" : "take pictures";
}

}  // namespace

absl::Status RefuseTask(VisionTask task, const Model& model) {
  const auto refuse = [&](const auto&... reason) {
    return absl::FailedPreconditionError(
        absl::StrCat("it cannot ", Verb(task), ": ", reason...));
  };
  if (model.text && !model.image) {
    return refuse(
        "it is a text model. Send `texts`: as {\"texts\": [...]} over HTTP, or "
        "with the command's --text or --file");
  }
  if (task != VisionTask::kDetect && model.image &&
      !model.image->refusal.empty()) {
    return refuse(model.image->refusal, ". Predict still takes tensors");
  }
  // Here the call is likelier at fault than the config.
  if (model.image && model.unusable_settings.empty()) {
    if (task == VisionTask::kDetect && model.classifier)
      return refuse(
          "it is a classifier; use Classify, or give its inferry.json a "
          "detector section");
    if (task == VisionTask::kClassify && model.detector)
      return refuse(
          "it is a detector; use Detect, or give its inferry.json a classifier "
          "section");
  }
  return refuse(Reason(model),
                ". Predict still takes tensors. To change this, fill in an "
                "inferry.json in the model's folder, or name a `preset` there "
                "(see docs/guides/detect.md; mean and std are for values of "
                "0..255):\n",
                Starter(task, model));
}

absl::Status BlameConfig(const absl::Status& misfit) {
  if (!absl::IsInvalidArgument(misfit)) return misfit;
  return absl::FailedPreconditionError(
      absl::StrCat("its outputs do not fit its config: ", misfit.message()));
}

}  // namespace inferry
