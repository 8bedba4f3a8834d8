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
#include "server/http/picture_routes.h"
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
  return {"GET", "/v2/health/live", Replying([&control](const HttpRequest&) {
            return ProbeReply("live", control.IsLive());
          }),
          Access::kProbe};
}

HttpRoute ReadyRoute(const Control& control) {
  return {"GET", "/v2/health/ready", Replying([&control](const HttpRequest&) {
            return ProbeReply("ready", control.IsReady());
          }),
          Access::kProbe};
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
      404, absl::StrCat("there is no path ", Quoted(request.path),
                        "; this port serves the Open Inference Protocol under "
                        "/v2, /v1/models/NAME:detect, :classify, :embed and "
                        ":rerank, /v1/embeddings, /v1/rerank, "
                        "TEI's routes, and the console at /"));
}

}  // namespace

HttpRoutes ApiRoutes(const Tasks& tasks, const Inference& inference,
                     const Control& control, const HttpRoutes& console) {
  const auto running = [&tasks](Task task, absl::string_view pattern,
                                HttpHandler handler) {
    return HttpRoute{"POST", pattern, std::move(handler), Access::kUser,
                     [&tasks, task](const HttpRequest& head) {
                       return tasks.Screen(task, head.name, head.ticket);
                     }};
  };
  const auto with = [](const auto& part, auto serve) -> HttpHandler {
    return absl::bind_front(serve, std::cref(part));
  };
  const auto either = [&tasks](auto of_texts, auto of_picture) -> HttpHandler {
    return [=, &tasks](HttpRequest request, const HttpRespond& respond) {
      // No picture begins as JSON does.
      const auto serve =
          StartsAsJsonObject(request.body) ? of_texts : of_picture;
      serve(tasks, std::move(request), respond);
    };
  };
  const HttpHandler statistics = Describing(control, &Control::ModelStatistics);
  HttpRoutes routes = {
      running(Task::kPredict, "/v2/models/*/infer",
              with(inference, ServeInfer)),
      running(Task::kDetect, "/v1/models/*:detect", with(tasks, ServeDetect)),
      running(Task::kClassify, "/v1/models/*:classify",
              either(ServeClassifyTexts, ServeClassify)),
      running(Task::kEmbed, "/v1/models/*:embed",
              either(ServeEmbedTexts, ServeEmbed)),
      LiveRoute(control),
      ReadyRoute(control),
      {"GET", "/v2", with(control, ServerMetadata)},
      {"GET", "/v2/models/stats", statistics},
      {"GET", "/v2/models/*/ready", with(control, ModelReady)},
      {"GET", "/v2/models/*/config",
       WhenLoaded(tasks, Describing(control, &Control::ModelConfig))},
      {"GET", "/v2/models/*/stats", statistics},
      {"POST", "/v2/repository/index", with(control, Index)},
      {"POST", "/v2/repository/models/+/load", with(control, Load),
       Access::kAdmin},
      {"POST", "/v2/repository/models/+/unload", with(control, Unload),
       Access::kAdmin},
      Refusing("/v2/systemsharedmemory/~", "shared memory"),
      Refusing("/v2/cudasharedmemory/~", "shared memory"),
      Refusing("/v2/trace/setting", "trace settings"),
      Refusing("/v2/models/*/trace/setting", "trace settings"),
      Refusing("/v2/logging", "log settings"),
      Refusing("/v2/models/*/generate", "text generation"),
      Refusing("/v2/models/*/generate_stream", "text generation"),
      // Last, since its name could be OWNER/NAME.
      {"GET", "/v2/models/*",
       WhenLoaded(tasks, Describing(control, &Control::ModelMetadata))},
  };
  for (const HttpRoutes& more :
       {console, NativeTextRoutes(tasks), OpenAiRoutes(tasks),
        RerankRoutes(tasks), TeiRoutes(tasks, control)})
    routes.insert(routes.end(), more.begin(), more.end());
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
