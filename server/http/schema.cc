#include "server/http/schema.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "proto/convert/message_json.h"
#include "server/base/json_writer.h"

namespace inferry::schema {
namespace {

constexpr absl::string_view kReferenceStart =
    R"({"$ref":"#/components/schemas/)";

std::string Formatted(const char* type, const char* format) {
  return absl::StrCat(R"({"type":")", type, R"(","format":")", format, "\"}");
}

std::string OfScalar(const FieldDescriptor& field) {
  if (IsFloatValues(field))
    return AnyOf(
        {kNumber,
         R"({"type":"string","enum":["NaN","Infinity","-Infinity"]})"});
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return kFlag;
    case FieldDescriptor::CPPTYPE_FLOAT:
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return kNumber;
    case FieldDescriptor::CPPTYPE_INT32:
      return Formatted("integer", "int32");
    case FieldDescriptor::CPPTYPE_STRING:
      return field.type() == FieldDescriptor::TYPE_BYTES
                 ? Formatted("string", "byte")
                 : kText;
    case FieldDescriptor::CPPTYPE_ENUM: {
      JsonWriter json;
      json.BeginObject().Key("type").String("string").Key("enum").BeginArray();
      for (int i = 0; i < field.enum_type()->value_count(); ++i)
        json.String(field.enum_type()->value(i)->name());
      return json.EndArray().EndObject().Take();
    }
    default:
      return Formatted("integer", "int64");
  }
}

std::string OfOutput(const FieldDescriptor& field) {
  const Descriptor* const type = field.message_type();
  if (field.is_map()) return MapOf(OfOutput(*type->map_value()));
  const std::string one = type != nullptr ? Of(*type) : OfScalar(field);
  return field.is_repeated() ? ListOf(one) : one;
}

const Descriptor* MessageNamed(const std::string& name) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const Descriptor* const native =
      pool.FindMessageTypeByName("inferry.v1." + name);
  return native != nullptr ? native
                           : pool.FindMessageTypeByName("inference." + name);
}

}  // namespace

std::string Object(const Members& members) {
  JsonWriter json;
  json.BeginObject().Key("type").String("object");
  json.Key("properties").BeginObject();
  for (const auto& [name, value] : members)
    json.Key(absl::StripSuffix(name, "!")).Raw(value);
  json.EndObject().Key("required").BeginArray();
  for (const auto& [name, value] : members) {
    if (name.ends_with('!')) json.String(absl::StripSuffix(name, "!"));
  }
  return json.EndArray().EndObject().Take();
}

std::string MapOf(absl::string_view value) {
  return absl::StrCat(R"({"type":"object","additionalProperties":)", value,
                      "}");
}

std::string ListOf(absl::string_view item) {
  return absl::StrCat(R"({"type":"array","items":)", item, "}");
}

std::string AnyOf(const std::vector<std::string>& choices) {
  return absl::StrCat(R"({"anyOf":[)", absl::StrJoin(choices, ","), "]}");
}

std::string OfInput(const FieldDescriptor& field) {
  const Descriptor* const type = field.message_type();
  Members members;
  for (int i = 0; type != nullptr && i < type->field_count(); ++i)
    members.emplace_back(type->field(i)->name(), OfInput(*type->field(i)));
  const std::string one = type != nullptr ? Object(members) : OfScalar(field);
  return field.is_repeated() ? ListOf(one) : one;
}

Members MembersOf(const Descriptor& type) {
  Members members;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    if (IsFlattened(field)) {
      const Members inner = MembersOf(*field.message_type());
      members.insert(members.end(), inner.begin(), inner.end());
      continue;
    }
    // Only a gRPC stream has it.
    if (field.message_type() != nullptr &&
        field.message_type()->full_name() == "inferry.v1.Error")
      continue;
    const bool may_lack = field.has_presence() || IsLeftOutIfEmpty(field);
    members.emplace_back(field.name() + (may_lack ? "" : "!"), OfOutput(field));
  }
  return members;
}

std::string Of(const Descriptor& type) {
  return absl::StrCat(
      kReferenceStart,
      type.full_name().substr(type.file()->package().size() + 1), "\"}");
}

void AddReferenced(absl::string_view text,
                   std::map<std::string, std::string>& schemas) {
  for (size_t at = text.find(kReferenceStart); at != absl::string_view::npos;
       at = text.find(kReferenceStart)) {
    text.remove_prefix(at + kReferenceStart.size());
    const std::string name(text.substr(0, text.find('"')));
    if (schemas.contains(name)) continue;
    const std::string& own = schemas[name] =
        Object(MembersOf(*MessageNamed(name)));
    AddReferenced(own, schemas);
  }
}

}  // namespace inferry::schema
