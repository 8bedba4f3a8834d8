#include "server/http/openapi.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/base/json_writer.h"
#include "server/http/schema.h"

namespace inferry {
namespace {

void WriteContent(const RouteDoc::Schemas& by_type, JsonWriter& json) {
  json.Key("content").BeginObject();
  for (const auto& [type, schema] : by_type)
    json.Key(type).BeginObject().Key("schema").Raw(schema).EndObject();
  json.EndObject();
}

void WriteResponse(const char* description, const std::string& schema,
                   JsonWriter& json) {
  json.BeginObject().Key("description").String(description);
  if (!schema.empty()) WriteContent(JsonBody(schema), json);
  json.EndObject();
}

void WriteParameters(const HttpRoute& route, bool has_version,
                     JsonWriter& json) {
  const auto write = [&](absl::string_view name, bool is_in_path,
                         absl::string_view schema) {
    json.BeginObject().Key("name").String(name);
    json.Key("in").String(is_in_path ? "path" : "query");
    json.Key("required")
        .Value(is_in_path)
        .Key("schema")
        .Raw(schema)
        .EndObject();
  };
  json.Key("parameters").BeginArray();
  if (route.pattern.find_first_of("*+") != absl::string_view::npos)
    write(route.doc.name_in_path, true, schema::kText);
  if (has_version) write("version", true, schema::kText);
  for (const auto& [name, schema] : route.doc.query) {
    if (!has_version || name != "model_version") write(name, false, schema);
  }
  json.EndArray();
}

std::string OperationOf(const HttpRoute& route, bool has_version) {
  const RouteDoc& doc = route.doc;
  JsonWriter json;
  json.BeginObject().Key("operationId");
  json.String(absl::StrCat(doc.id, has_version ? "_at_version" : ""));
  json.Key("summary").String(doc.summary);
  if (IsForAnyone(route.access)) json.Key("security").Raw("[]");
  if (route.access == Access::kAdmin)
    json.Key("description")
        .String("If the server has tokens, it needs an admin token.");
  WriteParameters(route, has_version, json);
  if (!doc.bodies.empty()) {
    json.Key("requestBody").BeginObject().Key("required").Value(doc.needs_body);
    WriteContent(doc.bodies, json);
    json.EndObject();
  }
  WriteResponse("The answer.", doc.answer,
                json.Key("responses").BeginObject().Key("200"));
  // A probe's status is all that counts.
  const std::string error = route.access == Access::kProbe ? doc.answer
                            : doc.error.empty()
                                ? schema::Object({{"error!", schema::kText}})
                                : doc.error;
  WriteResponse("Why it failed.", error, json.Key("default"));
  return json.EndObject().EndObject().Take();
}

}  // namespace

std::string DescribeRoutes(const HttpRoutes& routes,
                           const std::string& version) {
  std::map<std::string, std::map<std::string, std::string>> paths;
  for (const HttpRoute& route : routes) {
    if (route.doc.id == nullptr) continue;
    const auto add = [&](bool has_version) {
      const std::string name =
          absl::StrCat("{", route.doc.name_in_path, "}",
                       has_version ? "/versions/{version}" : "");
      const std::string path =
          absl::StrReplaceAll(route.pattern, {{"*", name}, {"+", name}});
      paths[path.empty() ? "/" : path][absl::AsciiStrToLower(route.method)] =
          OperationOf(route, has_version);
    };
    add(/*has_version=*/false);
    if (absl::StrContains(route.pattern, '*')) add(/*has_version=*/true);
  }
  JsonWriter json;
  json.BeginObject().Key("openapi").String("3.1.0");
  json.Key("info").BeginObject().Key("title").String("Inferry");
  json.Key("version").String(version).EndObject();
  json.Key("security").Raw(R"([{},{"token":[]}])");
  std::map<std::string, std::string> schemas;
  json.Key("paths").BeginObject();
  for (const auto& [path, operations] : paths) {
    json.Key(path).BeginObject();
    for (const auto& [method, operation] : operations) {
      json.Key(method).Raw(operation);
      schema::AddReferenced(operation, schemas);
    }
    json.EndObject();
  }
  json.EndObject().Key("components").BeginObject().Key("securitySchemes");
  json.Raw(R"({"token":{"type":"http","scheme":"bearer"}})");
  json.Key("schemas").BeginObject();
  for (const auto& [name, schema] : schemas) json.Key(name).Raw(schema);
  return json.EndObject().EndObject().EndObject().Take() + "\n";
}

}  // namespace inferry
