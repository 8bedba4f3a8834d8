#include "engine/model/layered_config.h"

#include <google/protobuf/reflection.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace inferry {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Where no file states these, they are read off the graph.
constexpr std::array kKeysFromGraph = {"image.input",
                                       "image.layout",
                                       "image.width",
                                       "image.height",
                                       "detector.boxes_output",
                                       "detector.scores_output",
                                       "detector.count_output",
                                       "detector.labels_output",
                                       "classifier.output",
                                       "classifier.activation",
                                       "detector.prototypes_output",
                                       "embedder.output"};

std::vector<const FieldDescriptor*> FieldsSetIn(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

bool IsSection(const FieldDescriptor& field) {
  return field.message_type() != nullptr && !field.is_map();
}

std::string ListText(const Message& message, const FieldDescriptor& field) {
  const Reflection& reflection = *message.GetReflection();
  const int size = reflection.FieldSize(message, &field);
  if (field.type() == FieldDescriptor::TYPE_STRING) {
    if (field.name() != "contexts") return absl::StrCat(size, " names");
    return absl::StrJoin(
        reflection.GetRepeatedFieldRef<std::string>(message, &field), ", ");
  }
  std::vector<double> numbers(size);
  for (int i = 0; i < size; ++i) {
    numbers[i] = field.type() == FieldDescriptor::TYPE_INT32
                     ? reflection.GetRepeatedInt32(message, &field, i)
                     : reflection.GetRepeatedDouble(message, &field, i);
  }
  return absl::StrCat("[", absl::StrJoin(numbers, ", "), "]");
}

std::string ValueText(const Message& message, const FieldDescriptor& field) {
  if (field.is_repeated()) return ListText(message, field);
  const Reflection& reflection = *message.GetReflection();
  switch (field.type()) {
    case FieldDescriptor::TYPE_ENUM:
      return absl::AsciiStrToLower(reflection.GetEnum(message, &field)->name());
    case FieldDescriptor::TYPE_STRING:
      return reflection.GetString(message, &field);
    case FieldDescriptor::TYPE_INT32:
      return absl::StrCat(reflection.GetInt32(message, &field));
    case FieldDescriptor::TYPE_BOOL:
      return reflection.GetBool(message, &field) ? "true" : "false";
    default:
      return absl::StrCat(reflection.GetDouble(message, &field));
  }
}

void AppendSettings(const Message& message, const std::string& prefix,
                    std::vector<Setting>& settings) {
  for (const FieldDescriptor* field : FieldsSetIn(message)) {
    const std::string key = prefix + field->name();
    if (IsSection(*field)) {
      AppendSettings(message.GetReflection()->GetMessage(message, field),
                     key + ".", settings);
    } else if (!field->is_map()) {
      settings.push_back({.key = key, .value = ValueText(message, *field)});
    }
  }
}

std::vector<Setting> SettingsOf(const config::ModelConfig& config) {
  std::vector<Setting> settings;
  AppendSettings(config, "", settings);
  std::map<std::string, std::string> constants;
  for (const auto& [name, value] : config.constants()) {
    google::protobuf::util::MessageToJsonString(value, &constants[name]);
  }
  for (const auto& [name, text] : constants) {
    settings.push_back({.key = "constants." + name, .value = text});
  }
  return settings;
}

// MergeFrom appends to lists, so those that `layer` has are emptied first.
void ClearListsSetIn(const Message& layer, Message& merged) {
  const Reflection& reflection = *layer.GetReflection();
  for (const FieldDescriptor* field : FieldsSetIn(layer)) {
    if (IsSection(*field)) {
      ClearListsSetIn(reflection.GetMessage(layer, field),
                      *reflection.MutableMessage(&merged, field));
    } else if (field->is_repeated() && !field->is_map()) {
      reflection.ClearField(&merged, field);
    }
  }
}

}  // namespace

void LayeredConfig::Add(const ConfigLayer& layer) {
  ClearListsSetIn(layer.config, merged_);
  merged_.MergeFrom(layer.config);
  for (const Setting& setting : SettingsOf(layer.config)) {
    source_of_key_[setting.key] = layer.source;
  }
}

std::vector<Setting> LayeredConfig::Settings() const {
  std::vector<Setting> settings = SettingsOf(merged_);
  for (Setting& setting : settings) {
    if (source_of_key_.contains(setting.key)) {
      setting.source = source_of_key_.at(setting.key);
    } else {
      const bool from_graph =
          std::ranges::count(kKeysFromGraph, setting.key) > 0;
      setting.source = from_graph ? "graph" : "default";
    }
  }
  return settings;
}

}  // namespace inferry
