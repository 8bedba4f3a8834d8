#include "engine/import/native/config_text.h"

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_split.h"
#include "engine/model/config.pb.h"
#include "engine/model/warnings.h"

namespace inferry::native {
namespace {

using google::protobuf::FieldDescriptor;
using nlohmann::json;

// In the fewest digits that read back as `value`.
json Shortest(float value) {
  std::array<char, 32> text = {};
  return json::parse(
      text.data(),
      std::to_chars(text.data(), text.data() + text.size(), value).ptr);
}

void SetEach(json& list, const std::array<float, 3>& values) {
  for (size_t c = 0; c < list.size(); ++c) list[c] = Shortest(values.at(c));
}

// Null unless the setting lies in a section of the config.
json ValueOf(const std::string& section, const std::string& key,
             const std::string& text) {
  const FieldDescriptor* outer =
      config::ModelConfig::descriptor()->FindFieldByName(section);
  if (outer == nullptr || outer->message_type() == nullptr) return nullptr;
  if (outer->is_map()) return json::parse(text);
  const FieldDescriptor* field = outer->message_type()->FindFieldByName(key);
  if (field == nullptr) return nullptr;
  const bool is_text = field->enum_type() != nullptr ||
                       field->type() == FieldDescriptor::TYPE_STRING;
  return is_text ? json(text) : json::parse(text);
}

}  // namespace

bool KeepsImageSettings(const Model& model) {
  return model.image && model.image->refusal.empty() &&
         !IsSsdOfUnknownSize(model);
}

std::string ConfigText(const Model& model) {
  json config = json::object();
  for (const Setting& setting : model.settings) {
    const std::pair<std::string, std::string> path =
        absl::StrSplit(setting.key, absl::MaxSplits('.', 1));
    if (path.second.empty()) continue;
    const json value = ValueOf(path.first, path.second, setting.value);
    if (!value.is_null()) config[path.first][path.second] = value;
  }
  // Settings are for people to read, and round these.
  if (!KeepsImageSettings(model)) {
    // Spelled out, its defaults would pass for the user's choice.
    config.erase("image");
  } else {
    SetEach(config["image"]["mean"], model.image->mean);
    SetEach(config["image"]["std"], model.image->std);
  }
  if (model.detector) {
    json& detector = config["detector"];
    detector["min_score"] = Shortest(model.detector->min_score);
    if (model.detector->nms_iou)
      detector["nms_iou"] = Shortest(*model.detector->nms_iou);
  }
  if (!model.labels.empty()) config["label_names"] = model.labels;
  return config.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

// The weights were calibrated with the mean and std that ConfigText wrote, even
// where it wrote no mean_std_as_given. People seldom state all of these keys.
ConfigLayer SettingsOfFolder(const config::ModelConfig& stated) {
  ConfigLayer layer = {.source = "inferry quantize"};
  const config::Image& image = stated.image();
  if (image.has_input() && image.has_layout() && image.has_channels() &&
      image.has_resize()) {
    layer.config.mutable_image()->set_mean_std_as_given(true);
  }
  return layer;
}

}  // namespace inferry::native
