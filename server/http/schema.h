// JSON Schemas, as text, for what routes take and answer. Thread-safe.

#ifndef SERVER_HTTP_SCHEMA_H_
#define SERVER_HTTP_SCHEMA_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "google/protobuf/descriptor.h"

namespace inferry::schema {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

inline constexpr const char* kAnything = "{}";
inline constexpr const char* kText = R"({"type":"string"})";
inline constexpr const char* kInteger = R"({"type":"integer"})";
inline constexpr const char* kNumber = R"({"type":"number"})";
inline constexpr const char* kFlag = R"({"type":"boolean"})";
inline constexpr const char* kNull = R"({"type":"null"})";
inline constexpr const char* kFile = R"({"type":"string","format":"binary"})";

// A name that ends in ! is required.
using Members = std::vector<std::pair<std::string, std::string>>;

std::string Object(const Members& members);
std::string MapOf(absl::string_view value);
std::string ListOf(absl::string_view item);
std::string AnyOf(const std::vector<std::string>& choices);

// A field as a request gives it in JSON.
std::string OfInput(const FieldDescriptor& field);

// A message as WriteMembers writes it, and a reference to the same.
Members MembersOf(const Descriptor& type);
std::string Of(const Descriptor& type);

// Adds, by name, the messages that `text` refers to, and those that they do.
void AddReferenced(absl::string_view text,
                   std::map<std::string, std::string>& schemas);

}  // namespace inferry::schema

#endif  // SERVER_HTTP_SCHEMA_H_
