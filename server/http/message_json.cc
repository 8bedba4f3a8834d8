#include "server/http/message_json.h"

#include <string>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace inferry {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Element `index` of a repeated field, or the value of another.
void WriteValue(const Message& message, const FieldDescriptor* field, int index,
                JsonWriter& json) {
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      json.Value(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      json.Value(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      json.Value(get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      json.Value(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      json.Value(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
      break;
    case FieldDescriptor::CPPTYPE_FLOAT:
      json.Value(get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      json.Value(get(&Reflection::GetBool, &Reflection::GetRepeatedBool));
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      json.String(
          get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      json.String(get(&Reflection::GetString, &Reflection::GetRepeatedString));
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      WriteMessage(field->is_repeated()
                       ? reflection.GetRepeatedMessage(message, field, index)
                       : reflection.GetMessage(message, field),
                   json);
      break;
  }
}

std::string KeyOf(const Message& entry) {
  const FieldDescriptor* key = entry.GetDescriptor()->map_key();
  if (key->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    return entry.GetReflection()->GetString(entry, key);
  }
  JsonWriter number;
  WriteValue(entry, key, 0, number);
  return number.Take();
}

void WriteField(const Message& message, const FieldDescriptor* field,
                JsonWriter& json) {
  if (!field->is_repeated()) return WriteValue(message, field, 0, json);
  const Reflection& reflection = *message.GetReflection();
  const int size = reflection.FieldSize(message, field);
  if (!field->is_map()) {
    json.BeginArray();
    for (int i = 0; i < size; ++i) WriteValue(message, field, i, json);
    json.EndArray();
    return;
  }
  json.BeginObject();
  for (int i = 0; i < size; ++i) {
    const Message& entry = reflection.GetRepeatedMessage(message, field, i);
    WriteValue(entry, entry.GetDescriptor()->map_value(), 0,
               json.Key(KeyOf(entry)));
  }
  json.EndObject();
}

}  // namespace

void WriteMessage(const Message& message, JsonWriter& json) {
  json.BeginObject();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->has_presence() &&
        !message.GetReflection()->HasField(message, field)) {
      continue;
    }
    WriteField(message, field, json.Key(field->name()));
  }
  json.EndObject();
}

}  // namespace inferry
