#include "server/http/routes.h"

#include <utility>

#include "absl/functional/bind_front.h"
#include "absl/strings/ascii.h"
#include "engine/base/status.h"
#include "inference/grpc_service.pb.h"
#include "proto/convert/message_json.h"
#include "server/base/json_writer.h"
#include "server/base/text.h"
#include "server/http/infer_route.h"
#include "server/http/json_reader.h"
#include "server/http/native_routes.h"
#include "server/http/openapi.h"
#include "server/http/schema.h"
#include "server/http/shared_memory_routes.h"
#include "server/http/text/text_routes.h"
#include "server/http/when_loaded.h"
#include "server/protocol/errors.h"

namespace inferry {
namespace {

constexpr size_t kMaxLoadParameters = 1 << 10;

HttpReply MessageReply(const google::protobuf::Message& message) {
  JsonWriter json;
  WriteMessage(message, json);
  return {.body = json.Take()};
}

// Answers with what `describe`, a method of Control, says of the path's model.
template <typename Describe>
HttpHandler Describing(const Control& control, Describe describe) {
  return Replying([&control, describe](const HttpRequest& request) {
    const auto message = (control.*describe)(request.name, request.version);
    return message.ok() ? MessageReply(*message) : ErrorReply(message.status());
  });
}

// KServe's client reads the body.
HttpReply ProbeReply(absl::string_view key, bool is_well) {
  JsonWriter json;
  json.BeginObject().Key(key).Value(is_well).EndObject();
  return {is_well ? 200 : 503, json.Take()};
}

HttpRoute LiveRoute(const Control& control) {
  return HttpRoute{"GET", "/v2/health/live",
                   Replying([&control](const HttpRequest&) {
                     return ProbeReply("live", control.IsLive());
                   }),
                   Access::kProbe}
      .With({"live", "The liveness probe",
             schema::Object({{"live!", schema::kFlag}})});
}

HttpRoute ReadyRoute(const Control& control) {
  return HttpRoute{"GET", "/v2/health/ready",
                   Replying([&control](const HttpRequest&) {
                     return ProbeReply("ready", control.IsReady());
                   }),
                   Access::kProbe}
      .With({"ready", "The readiness probe",
             schema::Object({{"ready!", schema::kFlag}})});
}

void ServerMetadata(const Control& control, const HttpRequest& /*request*/,
                    const HttpRespond& respond) {
  respond(MessageReply(control.ServerMetadata()));
}

void ModelReady(const Control& control, const HttpRequest& request,
                const HttpRespond& respond) {
  const absl::Status ready =
      control.CheckModelReady(request.name, request.version);
  if (!ready.ok()) return respond(ErrorReply(400, ErrorText(ready)));
  JsonWriter json;
  json.BeginObject().Key("name").String(request.name).Key("ready").Value(true);
  respond({.body = json.EndObject().Take()});
}

// Of a body that may also be empty.
absl::StatusOr<JsonValue> MemberOfBody(HttpRequest& request,
                                       absl::string_view name,
                                       JsonValue::Kind kind) {
  std::string& body = request.body;
  if (absl::StripAsciiWhitespace(body).empty()) return JsonValue();
  ASSIGN_OR_RETURN(const JsonValue root,
                   ParseJsonObject(body, body.size(), request.ticket->memory));
  ASSIGN_OR_RETURN(const JsonValue* member, root.Member(name, kind));
  return *member;
}

void Index(const Control& control, HttpRequest request,
           const HttpRespond& respond) {
  const auto ready = MemberOfBody(request, "ready", JsonValue::kBool);
  if (!ready.ok()) return respond(ErrorReply(ready.status()));
  inference::RepositoryIndexRequest message;
  message.set_ready(ready->text == "true");
  control.Index(message, [respond](const auto& index) {
    if (!index.ok()) return respond(ErrorReply(index.status()));
    JsonWriter json;
    json.BeginArray();
    for (const auto& entry : index->models()) WriteMessage(entry, json);
    respond({.body = json.EndArray().Take()});
  });
}

Repository::Done RespondingEmpty(const HttpRespond& respond) {
  return [respond](const absl::Status& status) {
    respond(status.ok() ? HttpReply() : ErrorReply(status));
  };
}

// A request to load or unload the path's model, with the body's parameters.
template <typename Message>
absl::StatusOr<Message> ChangeIn(HttpRequest& request) {
  ASSIGN_OR_RETURN(const JsonValue given,
                   MemberOfBody(request, "parameters", JsonValue::kObject));
  if (given.items.size() > kMaxLoadParameters)
    return Invalid("`parameters`: there may be ", kMaxLoadParameters,
                   " at most");
  Message message;
  message.set_model_name(request.name);
  for (const JsonValue& item : given.items) {
    auto& value = (*message.mutable_parameters())[std::string(item.key)];
    if (item.kind == JsonValue::kString)
      value.set_string_param(std::string(item.text));
    if (item.kind == JsonValue::kBool)
      value.set_bool_param(item.text == "true");
  }
  return message;
}

void Load(const Control& control, HttpRequest request,
          const HttpRespond& respond) {
  const auto message = ChangeIn<inference::RepositoryModelLoadRequest>(request);
  if (!message.ok()) return respond(ErrorReply(message.status()));
  control.Load(*message, RespondingEmpty(respond));
}

void Unload(const Control& control, HttpRequest request,
            const HttpRespond& respond) {
  const auto message =
      ChangeIn<inference::RepositoryModelUnloadRequest>(request);
  if (!message.ok()) return respond(ErrorReply(message.status()));
  control.Unload(*message, RespondingEmpty(respond));
}

// For a path of Triton's that needs `feature`.
HttpRoute Refusing(absl::string_view pattern, const char* feature) {
  return {kAnyMethod, pattern, Replying([feature](const HttpRequest& request) {
            return ErrorReply(NotOffered(feature, Quoted(request.path)));
          })};
}

HttpReply NoSuchPath(const HttpRequest& request) {
  return ErrorReply(
      404,
      absl::StrCat(
          "there is no path ", Quoted(request.path),
          "; /openapi.json lists this port's routes, and the console is at /"));
}

template <typename Serve>
HttpHandler With(const Control& control, Serve serve) {
  return absl::bind_front(serve, std::cref(control));
}

HttpRoutes RepositoryRoutes(const Control& control) {
  const auto body = JsonBody(schema::Object(
      {{"parameters",
        schema::MapOf(schema::AnyOf({schema::kText, schema::kFlag}))}}));
  return {
      HttpRoute{"POST", "/v2/repository/index", With(control, Index)}.With(
          {.id = "index",
           .summary = "List each version of each model, with its state",
           .answer = schema::ListOf(schema::Of(
               *inference::RepositoryIndexResponse::ModelIndex::descriptor())),
           .bodies = JsonBody(schema::Object({{"ready", schema::kFlag}})),
           .needs_body = false}),
      HttpRoute{"POST", "/v2/repository/models/+/load", With(control, Load),
                Access::kAdmin}
          .With({.id = "load",
                 .summary = "Load a model, or its changed files",
                 .bodies = body,
                 .needs_body = false}),
      HttpRoute{"POST", "/v2/repository/models/+/unload", With(control, Unload),
                Access::kAdmin}
          .With({.id = "unload",
                 .summary = "Unload a model",
                 .bodies = body,
                 .needs_body = false})};
}

HttpRoutes MetadataRoutes(const Tasks& tasks, const Control& control) {
  const HttpHandler statistics = Describing(control, &Control::ModelStatistics);
  const std::string of_statistics =
      schema::Of(*inference::ModelStatisticsResponse::descriptor());
  return {
      LiveRoute(control), ReadyRoute(control),
      HttpRoute{"GET", "/v2", With(control, ServerMetadata)}.With(
          {"server_metadata", "The server's name, version and extensions",
           schema::Of(*inference::ServerMetadataResponse::descriptor())}),
      HttpRoute{"GET", "/v2/models/stats", statistics}.With(
          {"statistics", "Counts, times and memory of all models",
           of_statistics}),
      HttpRoute{"GET", "/v2/models/*/ready", With(control, ModelReady)}.With(
          {"model_ready", "Whether a model takes requests",
           schema::Object(
               {{"name!", schema::kText}, {"ready!", schema::kFlag}})}),
      HttpRoute{"GET", "/v2/models/*/config",
                WhenLoaded(tasks, Describing(control, &Control::ModelConfig))}
          .With({"model_config",
                 "A model's Triton config, with its defaults filled in",
                 schema::Of(*inference::ModelConfig::descriptor())}),
      HttpRoute{"GET", "/v2/models/*/stats", statistics}.With(
          {"model_statistics", "Counts, times and memory of a model",
           of_statistics}),
      Refusing("/v2/cudasharedmemory/~", "CUDA shared memory"),
      Refusing("/v2/trace/setting", "trace settings"),
      Refusing("/v2/models/*/trace/setting", "trace settings"),
      Refusing("/v2/logging", "log settings"),
      Refusing("/v2/models/*/generate", "text generation"),
      Refusing("/v2/models/*/generate_stream", "text generation"),
      // Last, since its name could be OWNER/NAME.
      HttpRoute{"GET", "/v2/models/*",
                WhenLoaded(tasks, Describing(control, &Control::ModelMetadata))}
          .With({"model_metadata", "A model's versions, inputs and outputs",
                 schema::Of(*inference::ModelMetadataResponse::descriptor())})};
}

}  // namespace

HttpRoutes ApiRoutes(const Tasks& tasks, const Inference& inference,
                     const Control& control, const HttpRoutes& console) {
  HttpRoutes routes = {InferRoute(tasks, inference)};
  for (const HttpRoutes& more :
       {NativeRoutes(tasks), SharedMemoryRoutes(inference.shared_memory()),
        RepositoryRoutes(control), MetadataRoutes(tasks, control), console,
        OpenAiRoutes(tasks), RerankRoutes(tasks), TeiRoutes(tasks, control)})
    routes.insert(routes.end(), more.begin(), more.end());
  const auto description = std::make_shared<const std::string>(
      DescribeRoutes(routes, control.ServerMetadata().version()));
  // It is the same for every server, and tools fetch it without a token.
  routes.push_back({"GET", "/openapi.json",
                    Replying([description](const HttpRequest&) {
                      return HttpReply{.body = *description};
                    }),
                    Access::kPage});
  routes.push_back({kAnyMethod, "~", Replying(NoSuchPath)});
  return routes;
}

HttpRoutes MetricsRoutes(const Control& control,
                         std::function<std::string()> scrape) {
  const auto series = [scrape = std::move(scrape)](const HttpRequest&) {
    return HttpReply{200, scrape(), "text/plain; version=0.0.4; charset=utf-8"};
  };
  const auto not_found = [](const HttpRequest&) {
    return HttpReply{404, "not found; this port serves /metrics\n",
                     "text/plain; charset=utf-8"};
  };
  return {{"GET", "/metrics", Replying(series), Access::kProbe},
          LiveRoute(control),
          ReadyRoute(control),
          {kAnyMethod, "~", Replying(not_found), Access::kProbe}};
}

}  // namespace inferry
