// Protobuf messages as the JSON of the HTTP port and of the command's --json.
// Thread-safe.
//
// Names and order are the schema's own, and zeros and empty lists are written.
// Unlike in protobuf's JSON, a 64-bit integer is a number, and the corners of
// a Box stand beside the other fields of the message that has it. A Detection
// leaves out its empty lists.
//
// A Writer has BeginObject, EndObject, BeginArray, EndArray, Key(text),
// String(text) and Value(number or bool).

#ifndef PROTO_CONVERT_MESSAGE_JSON_H_
#define PROTO_CONVERT_MESSAGE_JSON_H_

#include <string>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"

namespace inferry {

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
    case Field::CPPTYPE_STRING:
      json.String(get(&Fields::GetString, &Fields::GetRepeatedString));
      break;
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

template <typename Writer>
void WriteField(const google::protobuf::Message& message,
                const google::protobuf::FieldDescriptor* field, Writer& json) {
  json.Key(field->name());
  if (!field->is_repeated()) return WriteValue(message, field, 0, json);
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
    if (field->has_presence() && !fields.HasField(message, field)) continue;
    if (field->is_repeated() && fields.FieldSize(message, field) == 0 &&
        type.full_name() == "inferry.v1.Detection")
      continue;
    if (field->message_type() != nullptr && !field->is_repeated() &&
        field->message_type()->full_name() == "inferry.v1.Box") {
      WriteMembers(fields.GetMessage(message, field), json);
    } else {
      WriteField(message, field, json);
    }
  }
}

}  // namespace inferry

#endif  // PROTO_CONVERT_MESSAGE_JSON_H_
