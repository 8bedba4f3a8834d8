#include "server/http/shared_memory_routes.h"

#include <utility>

#include "absl/functional/bind_front.h"
#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "server/base/json_writer.h"
#include "server/http/json_reader.h"
#include "server/http/schema.h"

namespace inferry {
namespace {

absl::StatusOr<RegionSpec> ReadRegion(HttpRequest& request) {
  ASSIGN_OR_RETURN(const JsonValue body,
                   ParseJsonObject(request.body, request.body.size(),
                                   request.ticket->memory));
  ASSIGN_OR_RETURN(const JsonValue* key,
                   body.Member("key", JsonValue::kString));
  RegionSpec spec = {request.name, std::string(key->text)};
  for (const auto& [name, count] : {std::pair("offset", &spec.offset),
                                    std::pair("byte_size", &spec.byte_size)}) {
    ASSIGN_OR_RETURN(const JsonValue* given,
                     body.Member(name, JsonValue::kNumber));
    if (given->kind == JsonValue::kNull && count == &spec.offset) continue;
    if (!absl::SimpleAtoi(given->text, count))
      return Invalid("`", name, "` must be a whole number, 0 or more");
  }
  return spec;
}

void Register(SharedMemory* memory, HttpRequest request,
              const HttpRespond& respond) {
  const absl::StatusOr<RegionSpec> spec = ReadRegion(request);
  const absl::Status status =
      spec.ok() ? memory->Register(*spec, *request.ticket) : spec.status();
  respond(status.ok() ? HttpReply() : ErrorReply(status));
}

void List(const SharedMemory* memory, const HttpRequest& request,
          const HttpRespond& respond) {
  const auto specs = memory->List(request.name, *request.ticket);
  if (!specs.ok()) return respond(ErrorReply(specs.status()));
  JsonWriter json;
  json.BeginArray();
  for (const RegionSpec& spec : *specs) {
    json.BeginObject().Key("name").String(spec.name).Key("key").String(
        spec.key);
    json.Key("offset").Value(spec.offset);
    json.Key("byte_size").Value(spec.byte_size).EndObject();
  }
  respond({.body = json.EndArray().Take()});
}

void Unregister(SharedMemory* memory, const HttpRequest& request,
                const HttpRespond& respond) {
  memory->Unregister(request.name, *request.ticket, [respond] { respond({}); });
}

}  // namespace

HttpRoutes SharedMemoryRoutes(SharedMemory& memory) {
  using schema::kInteger;
  using schema::kText;
  const std::string regions =
      schema::ListOf(schema::Object({{"name!", kText},
                                     {"key!", kText},
                                     {"offset!", kInteger},
                                     {"byte_size!", kInteger}}));
  const HttpHandler list = absl::bind_front(List, &memory);
  const HttpHandler unregister = absl::bind_front(Unregister, &memory);
  // Clients call CUDA's as a precaution.
  const HttpHandler none =
      Replying([](const HttpRequest&) { return HttpReply{.body = "[]"}; });
  const HttpHandler done =
      Replying([](const HttpRequest&) { return HttpReply(); });
  HttpRoutes routes = {
      HttpRoute{"POST", "/v2/systemsharedmemory/region/+/register",
                absl::bind_front(Register, &memory)}
          .With(
              {.id = "register_region",
               .summary = "Register a region of system shared memory",
               .bodies = JsonBody(schema::Object({{"key!", kText},
                                                  {"offset", kInteger},
                                                  {"byte_size!", kInteger}}))}),
      HttpRoute{"GET", "/v2/systemsharedmemory/status", list}.With(
          {"list_regions", "List your shared memory regions", regions}),
      HttpRoute{"GET", "/v2/systemsharedmemory/region/+/status", list}.With(
          {"get_region", "Describe a shared memory region", regions}),
      HttpRoute{"POST", "/v2/systemsharedmemory/unregister", unregister}.With(
          {"unregister_regions", "Unregister all your shared memory regions"}),
      HttpRoute{"POST", "/v2/systemsharedmemory/region/+/unregister",
                unregister}
          .With({"unregister_region", "Unregister a shared memory region"}),
      {"GET", "/v2/cudasharedmemory/status", none},
      {"GET", "/v2/cudasharedmemory/region/+/status", none},
      {"POST", "/v2/cudasharedmemory/unregister", done},
      {"POST", "/v2/cudasharedmemory/region/+/unregister", done}};
  for (HttpRoute& route : routes) route.doc.name_in_path = "region";
  return routes;
}

}  // namespace inferry
