// Protobuf messages as the JSON of the HTTP port and of the command's --json.
// Thread-safe.
//
// Names and order are the schema's own, and zeros and empty lists are written.
// Unlike in protobuf's JSON, a 64-bit integer is a number, and the corners of
// a Box stand beside the other fields of the message that has it. A Detection
// and a Tensor leave out what is empty. Bytes are in base64. A
// Tensor's NaN and infinities are strings, since JSON has no such numbers.
//
// A Writer has BeginObject, EndObject, BeginArray, EndArray, Key(text),
// String(text) and Value(number or bool).

#ifndef PROTO_CONVERT_MESSAGE_JSON_H_
#define PROTO_CONVERT_MESSAGE_JSON_H_

#include <cmath>
#include <string>

#include "absl/strings/escaping.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/reflection.h"
#include "google/protobuf/text_format.h"

namespace inferry {

inline bool IsLeftOutIfEmpty(const google::protobuf::FieldDescriptor& field) {
  const std::string& owner = field.containing_type()->full_name();
  if (owner == "inferry.v1.Tensor")
    return field.name() == "data" || field.name().ends_with("_values");
  return field.is_repeated() && owner == "inferry.v1.Detection";
}

inline bool IsFloatValues(const google::protobuf::FieldDescriptor& field) {
  return field.full_name() == "inferry.v1.Tensor.float_values";
}

// Whether its own members stand in its place.
inline bool IsFlattened(const google::protobuf::FieldDescriptor& field) {
  return field.message_type() != nullptr && !field.is_repeated() &&
         field.message_type()->full_name() == "inferry.v1.Box";
}

// Into an object that is open.
template <typename Writer>
void WriteMembers(const google::protobuf::Message& message, Writer& json);

template <typename Writer>
void WriteMessage(const google::protobuf::Message& message, Writer& json) {
  json.BeginObject();
  WriteMembers(message, json);
  json.EndObject();
}

// Element `index` of a repeated field, or the value of another.
template <typename Writer>
void WriteValue(const google::protobuf::Message& message,
                const google::protobuf::FieldDescriptor* field, int index,
                Writer& json) {
  using Field = google::protobuf::FieldDescriptor;
  using Fields = google::protobuf::Reflection;
  const Fields& fields = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (fields.*repeated)(message, field, index)
                                : (fields.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      json.Value(get(&Fields::GetInt32, &Fields::GetRepeatedInt32));
      break;
    case Field::CPPTYPE_INT64:
      json.Value(get(&Fields::GetInt64, &Fields::GetRepeatedInt64));
      break;
    case Field::CPPTYPE_UINT32:
      json.Value(get(&Fields::GetUInt32, &Fields::GetRepeatedUInt32));
      break;
    case Field::CPPTYPE_UINT64:
      json.Value(get(&Fields::GetUInt64, &Fields::GetRepeatedUInt64));
      break;
    case Field::CPPTYPE_DOUBLE:
      json.Value(get(&Fields::GetDouble, &Fields::GetRepeatedDouble));
      break;
    case Field::CPPTYPE_FLOAT:
      json.Value(get(&Fields::GetFloat, &Fields::GetRepeatedFloat));
      break;
    case Field::CPPTYPE_BOOL:
      json.Value(get(&Fields::GetBool, &Fields::GetRepeatedBool));
      break;
    case Field::CPPTYPE_ENUM:
      json.String(get(&Fields::GetEnum, &Fields::GetRepeatedEnum)->name());
      break;
    case Field::CPPTYPE_STRING: {
      const std::string text =
          get(&Fields::GetString, &Fields::GetRepeatedString);
      json.String(field->type() == Field::TYPE_BYTES ? absl::Base64Escape(text)
                                                     : text);
      break;
    }
    case Field::CPPTYPE_MESSAGE:
      WriteMessage(field->is_repeated()
                       ? fields.GetRepeatedMessage(message, field, index)
                       : fields.GetMessage(message, field),
                   json);
      break;
  }
}

// The key of an entry of a map: a string or a whole number.
inline std::string KeyOfEntry(const google::protobuf::Message& entry) {
  const auto* key = entry.GetDescriptor()->map_key();
  if (key->cpp_type() == google::protobuf::FieldDescriptor::CPPTYPE_STRING)
    return entry.GetReflection()->GetString(entry, key);
  std::string number;
  google::protobuf::TextFormat::PrintFieldValueToString(entry, key, -1,
                                                        &number);
  return number;
}

// Each in the fewest digits that its own type needs.
template <typename Writer>
void WriteFloatValues(const google::protobuf::Message& tensor,
                      const google::protobuf::FieldDescriptor* field,
                      Writer& json) {
  const auto& fields = *tensor.GetReflection();
  const bool is_double =
      fields
          .GetEnum(tensor, field->containing_type()->FindFieldByName("dtype"))
          ->name() == "F64";
  json.BeginArray();
  for (const double value : fields.GetRepeatedFieldRef<double>(tensor, field)) {
    if (std::isnan(value)) {
      json.String("NaN");
    } else if (std::isinf(value)) {
      json.String(value > 0 ? "Infinity" : "-Infinity");
    } else if (is_double) {
      json.Value(value);
    } else {
      json.Value(static_cast<float>(value));
    }
  }
  json.EndArray();
}

template <typename Writer>
void WriteField(const google::protobuf::Message& message,
                const google::protobuf::FieldDescriptor* field, Writer& json) {
  json.Key(field->name());
  if (!field->is_repeated()) return WriteValue(message, field, 0, json);
  if (IsFloatValues(*field)) return WriteFloatValues(message, field, json);
  const auto& fields = *message.GetReflection();
  const int size = fields.FieldSize(message, field);
  if (!field->is_map()) {
    json.BeginArray();
    for (int i = 0; i < size; ++i) WriteValue(message, field, i, json);
    json.EndArray();
    return;
  }
  json.BeginObject();
  for (int i = 0; i < size; ++i) {
    const auto& entry = fields.GetRepeatedMessage(message, field, i);
    json.Key(KeyOfEntry(entry));
    WriteValue(entry, entry.GetDescriptor()->map_value(), 0, json);
  }
  json.EndObject();
}

template <typename Writer>
void WriteMembers(const google::protobuf::Message& message, Writer& json) {
  const auto& type = *message.GetDescriptor();
  const auto& fields = *message.GetReflection();
  for (int i = 0; i < type.field_count(); ++i) {
    const auto* field = type.field(i);
    const bool is_empty = field->is_repeated()
                              ? fields.FieldSize(message, field) == 0
                              : !fields.HasField(message, field);
    if (is_empty && (field->has_presence() || IsLeftOutIfEmpty(*field)))
      continue;
    if (IsFlattened(*field)) {
      WriteMembers(fields.GetMessage(message, field), json);
    } else {
      WriteField(message, field, json);
    }
  }
}

}  // namespace inferry

#endif  // PROTO_CONVERT_MESSAGE_JSON_H_
