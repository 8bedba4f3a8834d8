#include "engine/download/needed_files.h"

#include <initializer_list>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "engine/import/hub/checkpoint.h"
#include "engine/import/hub/hub_folder.h"
#include "engine/import/hub/safetensors.h"
#include "engine/import/hub/text_settings.h"
#include "engine/import/model_files.h"
#include "engine/model/config_file.h"

namespace inferry {
namespace {

class NeededFiles {
 public:
  NeededFiles(const HubFiles& files, const std::filesystem::path& snapshot,
              absl::FunctionRef<absl::Status(const std::string&)> fetch)
      : files_(files), folder_(snapshot), fetch_(fetch) {}

  absl::StatusOr<std::string> FetchAll() {
    RETURN_IF_ERROR(FetchIfListed({"config.json", kConfigFileName}));
    ASSIGN_OR_RETURN(const Json own, ReadIfListed(kConfigFileName));
    ASSIGN_OR_RETURN(const std::string weights, own["model_file"].is_string()
                                                    ? own["model_file"].String()
                                                    : ChooseWeights());
    RETURN_IF_ERROR(
        FetchIfListed({own["labels"].String(), "preprocessor_config.json",
                       "processor_config.json"}));
    RETURN_IF_ERROR(FetchTextFiles());
    // Last, so that a snapshot with weights has all the rest.
    RETURN_IF_ERROR(FetchWeights(weights));
    return folder_.path() / weights;
  }

 private:
  absl::Status Fetch(const std::string& name) const {
    if (!files_.contains(name))
      return absl::NotFoundError(
          absl::StrCat("it lacks the file \"", name, "\""));
    return Annotate(fetch_(name), name);
  }

  absl::Status FetchIfListed(std::initializer_list<std::string> names) const {
    for (const std::string& name : names) {
      if (files_.contains(name)) RETURN_IF_ERROR(Fetch(name));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Json> ReadIfListed(const std::string& name) {
    return files_.contains(name) ? folder_.ReadObject(name) : Json::Parse("{}");
  }

  absl::StatusOr<std::string> ChooseWeights() {
    ASSIGN_OR_RETURN(const Json config, ReadIfListed("config.json"));
    if (files_.contains("model.inferry")) return "model.inferry";
    for (const char* name : {"model.safetensors", kShardListName}) {
      if (files_.contains(name) && BuildsFromSafetensors(config)) return name;
    }
    for (const char* name : {"model.onnx", "onnx/model.onnx"}) {
      if (files_.contains(name)) return name;
    }
    std::vector<std::string> exports;
    for (const auto& [name, file] : files_) {
      if (HasExtension(name, ".onnx") || IsTfliteFile(name))
        exports.push_back(name);
    }
    if (exports.size() == 1) return exports[0];
    if (!exports.empty())
      return Invalid("it holds several models (", absl::StrJoin(exports, ", "),
                     "); download one, and give its path");
    if (files_.contains("model.safetensors") ||
        files_.contains(kShardListName)) {
      return Unsupported(
          "its model_type \"", config["model_type"].String(),
          "\" does not load from safetensors, and it has no ONNX export");
    }
    return absl::NotFoundError(
        "it has no model.safetensors, and no ONNX or TFLite file");
  }

  absl::Status FetchTextFiles() {
    if (!files_.contains("tokenizer.json") && !files_.contains("vocab.txt"))
      return absl::OkStatus();
    RETURN_IF_ERROR(Fetch(files_.contains("tokenizer.json") ? "tokenizer.json"
                                                            : "vocab.txt"));
    for (const std::string& name : TextSettingsFiles())
      RETURN_IF_ERROR(FetchIfListed({name}));
    if (!files_.contains("modules.json")) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<Json> modules,
                     folder_.ReadList("modules.json"));
    for (const Json& module : modules) {
      const std::string place = module["path"].String();
      RETURN_IF_ERROR(FetchIfListed(
          {place + "/config.json", place + "/model.safetensors"}));
    }
    return absl::OkStatus();
  }

  absl::Status FetchWeights(const std::string& weights) {
    // By convention, an export's external data is named after it.
    for (const auto& [name, file] : files_) {
      if (name.starts_with(weights + "_data") ||
          name.starts_with(weights + ".data"))
        RETURN_IF_ERROR(Fetch(name));
    }
    RETURN_IF_ERROR(Fetch(weights));
    if (weights != kShardListName) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::set<std::string> shards,
                     ReadShardNames(folder_.path() / weights));
    for (const std::string& shard : shards) RETURN_IF_ERROR(Fetch(shard));
    return absl::OkStatus();
  }

  const HubFiles& files_;
  HubFolder folder_;
  absl::FunctionRef<absl::Status(const std::string&)> fetch_;
};

}  // namespace

absl::StatusOr<std::string> FetchNeededFiles(
    const HubFiles& files, const std::filesystem::path& snapshot,
    absl::FunctionRef<absl::Status(const std::string& name)> fetch) {
  return NeededFiles(files, snapshot, fetch).FetchAll();
}

}  // namespace inferry
