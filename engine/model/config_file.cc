#include "engine/model/config_file.h"

#include <google/protobuf/util/json_util.h>

#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/model/json.h"
#include "engine/model/labels.h"

namespace inferry {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumDescriptor;
using google::protobuf::FieldDescriptor;

absl::Status CheckChoice(const Json& value, const EnumDescriptor& choices) {
  if (value.is_string() && choices.FindValueByName(absl::AsciiStrToUpper(
                               value.String())) != nullptr) {
    return absl::OkStatus();
  }
  std::vector<std::string> names(choices.value_count());
  for (int i = 0; i < choices.value_count(); ++i) {
    names[i] = absl::AsciiStrToLower(choices.value(i)->name());
  }
  return Invalid(value.key_path(), " is ", value.Dump(), "; expected one of ",
                 absl::StrJoin(names, ", "));
}

absl::Status CheckObject(const Json& object, const Descriptor& schema);

// Reading a value as its field's type is what checks it.
absl::Status CheckValue(const Json& value, const FieldDescriptor& field) {
  if (value.is_null()) return Invalid(value.key_path(), " is null");
  if (field.is_map()) {
    value.Keys();
  } else if (field.message_type() != nullptr) {
    RETURN_IF_ERROR(CheckObject(value, *field.message_type()));
  } else if (field.enum_type() != nullptr) {
    RETURN_IF_ERROR(CheckChoice(value, *field.enum_type()));
  } else if (field.type() == FieldDescriptor::TYPE_STRING) {
    value.String();
  } else if (field.type() == FieldDescriptor::TYPE_INT32) {
    value.Int(0);
  } else if (field.type() == FieldDescriptor::TYPE_BOOL) {
    value.Bool(false);
  } else {
    value.Number(0);
  }
  return value.status();
}

absl::Status UnknownKey(const Json& value, const Descriptor& schema) {
  std::vector<std::string> names(schema.field_count());
  for (int i = 0; i < schema.field_count(); ++i) {
    names[i] = schema.field(i)->name();
  }
  return Invalid("unknown key \"", value.key_path(), "\"; expected one of ",
                 absl::StrJoin(names, ", "));
}

// Protobuf's parser takes any number for an enum, and does not say what it
// expected, so the keys and types are checked first.
absl::Status CheckObject(const Json& object, const Descriptor& schema) {
  for (const std::string& key : object.Keys()) {
    const Json value = object[key];
    const FieldDescriptor* field = schema.FindFieldByName(key);
    if (field == nullptr) return UnknownKey(value, schema);
    if (value.is_null()) continue;
    const bool is_list = field->is_repeated() && !field->is_map();
    for (const Json& item : is_list ? value.Items() : std::vector{value}) {
      RETURN_IF_ERROR(CheckValue(item, *field));
    }
  }
  return object.status();
}

absl::StatusOr<config::ModelConfig> ToConfig(const Json& json) {
  if (json["labels"].is_list()) {
    return Invalid("labels names a file; a list goes in label_names");
  }
  RETURN_IF_ERROR(CheckObject(json, *config::ModelConfig::descriptor()));
  google::protobuf::util::JsonParseOptions options;
  options.case_insensitive_enum_parsing = true;
  config::ModelConfig config;
  const auto parsed = google::protobuf::util::JsonStringToMessage(
      json.Dump(), &config, options);
  if (!parsed.ok()) return Invalid(std::string(parsed.message()));
  if (config.has_labels() && config.label_names_size() > 0) {
    return Invalid("give labels or label_names, not both");
  }
  if (!json["pipeline"].is_null() &&
      (config.pipeline().empty() || json.Keys().size() > 1))
    return Invalid("pipeline must list some steps, and be the only key");
  return config;
}

absl::Status ReadLabelFile(const std::string& folder,
                           config::ModelConfig& config) {
  ASSIGN_OR_RETURN(const std::string path, PathInside(folder, config.labels()));
  ASSIGN_OR_RETURN(const std::vector<std::string> labels, ReadLabels(path));
  config.mutable_label_names()->Assign(labels.begin(), labels.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<config::ModelConfig> ParseConfig(const std::string& text) {
  ASSIGN_OR_RETURN(const Json json, Json::Parse(text));
  return ToConfig(json);
}

absl::StatusOr<config::ModelConfig> ReadConfig(const std::string& path) {
  ASSIGN_OR_RETURN(const Json json, Json::Read(path));
  ASSIGN_OR_RETURN(config::ModelConfig config, Annotate(ToConfig(json), path));
  if (config.has_labels()) {
    RETURN_IF_ERROR(Annotate(
        ReadLabelFile(std::filesystem::path(path).parent_path(), config),
        path + ": labels"));
  }
  return config;
}

}  // namespace inferry
