#include "server/http/routes.h"

#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"
#include "inference/grpc_service.pb.h"
#include "server/base/text.h"
#include "server/console/page.h"
#include "server/http/infer_route.h"
#include "server/http/json_reader.h"
#include "server/http/message_json.h"
#include "server/http/picture_routes.h"
#include "server/protocol/errors.h"

namespace inferry {
namespace {

constexpr int kMaxLoadParameters = 1 << 10;

// What a path names.
struct Target {
  std::string model;
  std::string version;
};

// A request, and where its path leads.
struct Call : Target {
  const Tasks& tasks;
  const Inference& inference;
  const Control& control;
  const Console& console;
  HttpRequest request;
  const HttpRespond& respond;
};

template <typename Message>
HttpReply ToReply(const absl::StatusOr<Message>& message) {
  if (!message.ok()) return ErrorReply(message.status());
  JsonWriter json;
  WriteMessage(*message, json);
  return {.body = json.Take()};
}

constexpr absl::string_view kLivePath = "/v2/health/live";
constexpr absl::string_view kReadyPath = "/v2/health/ready";

// KServe's client reads the body.
HttpReply ProbeReply(absl::string_view path, const Control& control) {
  const bool is_well = path == kLivePath ? control.IsLive() : control.IsReady();
  JsonWriter json;
  json.BeginObject().Key(path == kLivePath ? "live" : "ready").Value(is_well);
  return {is_well ? 200 : 503, json.EndObject().Take()};
}

void Live(Call& call) { call.respond(ProbeReply(kLivePath, call.control)); }

void Ready(Call& call) { call.respond(ProbeReply(kReadyPath, call.control)); }

void ServerMetadata(Call& call) {
  call.respond(ToReply<inference::ServerMetadataResponse>(
      call.control.ServerMetadata()));
}

void ModelReady(Call& call) {
  const absl::Status ready =
      call.control.CheckModelReady(call.model, call.version);
  if (!ready.ok()) return call.respond(ErrorReply(400, ErrorText(ready)));
  JsonWriter json;
  json.BeginObject().Key("name").String(call.model).Key("ready").Value(true);
  call.respond({.body = json.EndObject().Take()});
}

void ModelMetadata(Call& call) {
  call.respond(ToReply(call.control.ModelMetadata(call.model, call.version)));
}

void ModelConfig(Call& call) {
  call.respond(ToReply(call.control.ModelConfig(call.model, call.version)));
}

void ModelStatistics(Call& call) {
  call.respond(ToReply(call.control.ModelStatistics(call.model, call.version)));
}

void Infer(Call& call) {
  ServeInfer(call.inference, call.model, call.version, std::move(call.request),
             call.respond);
}

void Detect(Call& call) {
  ServeDetect(call.tasks, call.model, call.version, std::move(call.request),
              call.respond);
}

void Classify(Call& call) {
  ServeClassify(call.tasks, call.model, call.version, std::move(call.request),
                call.respond);
}

// Has `read` read the member `wanted` of a body that may also be empty.
absl::Status ReadMember(const std::string& body, absl::string_view wanted,
                        absl::FunctionRef<absl::Status(JsonReader&)> read) {
  JsonReader json(body);
  if (json.Peek() != 0) {
    RETURN_IF_ERROR(json.Object([&](const std::string& key) {
      if (key != wanted) return json.Skip();
      return Annotate(read(json), absl::StrCat("`", key, "`"));
    }));
  }
  return json.End();
}

void Index(Call& call) {
  inference::RepositoryIndexRequest request;
  const absl::Status read =
      ReadMember(call.request.body, "ready", [&](JsonReader& json) {
        ASSIGN_OR_RETURN(const absl::string_view word, json.Word());
        request.set_ready(word == "true");
        return request.ready() || word == "false"
                   ? absl::OkStatus()
                   : Invalid("expected true or false");
      });
  if (!read.ok()) return call.respond(ErrorReply(read));
  call.control.Index(request, [respond = call.respond](const auto& index) {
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

void Load(Call& call) {
  inference::RepositoryModelLoadRequest request;
  request.set_model_name(call.model);
  auto& parameters = *request.mutable_parameters();
  const absl::Status read =
      ReadMember(call.request.body, "parameters", [&](JsonReader& json) {
        return json.Object([&](const std::string& name) {
          if (parameters.size() == kMaxLoadParameters) {
            return Invalid("there may be ", kMaxLoadParameters, " at most");
          }
          inference::ModelRepositoryParameter& value = parameters[name];
          if (json.Peek() != '"') return json.Skip();
          ASSIGN_OR_RETURN(*value.mutable_string_param(), json.String());
          return absl::OkStatus();
        });
      });
  if (!read.ok()) return call.respond(ErrorReply(read));
  call.control.Load(request, RespondingEmpty(call.respond));
}

void Unload(Call& call) {
  inference::RepositoryModelUnloadRequest request;
  request.set_model_name(call.model);
  call.control.Unload(request, RespondingEmpty(call.respond));
}

void Page(Call& call) { call.respond(PageReply("index.html")); }

// Here the path's name is a file's.
void PagePart(Call& call) { call.respond(PageReply(call.model)); }

void DescribeReach(Call& call) { call.respond(call.console.DescribeReach()); }

void DescribeModel(Call& call) {
  call.respond(call.console.DescribeModel(call.model, call.version));
}

void ListSteps(Call& call) {
  call.console.ListSteps(call.model, call.version, call.request, call.respond);
}

void TimeSteps(Call& call) {
  call.console.TimeSteps(call.model, call.version, call.request, call.respond);
}

struct Route {
  const char* method;
  // A * stands for the model's name, and any /versions/N after it. A + stands
  // for the name alone.
  absl::string_view pattern;
  void (*serve)(Call&);
  Access access = Access::kUser;
  const char* task = nullptr;  // If it runs a model.
};

// The first that fits wins.
constexpr Route kRoutes[] = {
    {"POST", "/v2/models/*/infer", Infer, Access::kUser, kPredictTask},
    {"GET", kLivePath, Live, Access::kProbe},
    {"GET", kReadyPath, Ready, Access::kProbe},
    {"GET", "/v2", ServerMetadata},
    {"GET", "/v2/models/stats", ModelStatistics},
    {"GET", "/v2/models/*", ModelMetadata},
    {"GET", "/v2/models/*/ready", ModelReady},
    {"GET", "/v2/models/*/config", ModelConfig},
    {"GET", "/v2/models/*/stats", ModelStatistics},
    {"POST", "/v2/repository/index", Index},
    {"POST", "/v2/repository/models/+/load", Load, Access::kAdmin},
    {"POST", "/v2/repository/models/+/unload", Unload, Access::kAdmin},
    {"POST", "/v1/models/*:detect", Detect, Access::kUser, kDetectTask},
    {"POST", "/v1/models/*:classify", Classify, Access::kUser, kClassifyTask},
    // A browser sends no token for a page, and these files hold no data.
    {"GET", "", Page, Access::kPage},
    {"GET", "/console/page/+", PagePart, Access::kPage},
    {"GET", "/console/reach", DescribeReach},
    {"GET", "/console/models/*", DescribeModel},
    {"GET", "/console/models/*/plan", ListSteps},
    {"POST", "/console/models/*/profile", TimeSteps},
};

// Patterns of Triton's paths, and the feature that each needs.
constexpr std::pair<absl::string_view, const char*> kRefusals[] = {
    {"/v2/systemsharedmemory/~", "shared memory"},
    {"/v2/cudasharedmemory/~", "shared memory"},
    {"/v2/trace/setting", "trace settings"},
    {"/v2/models/*/trace/setting", "trace settings"},
    {"/v2/logging", "log settings"},
    {"/v2/models/*/generate", "text generation"},
    {"/v2/models/*/generate_stream", "text generation"},
};

// Whether `path` fits `pattern`, in which a ~ at the end stands for anything.
// If so, it sets `target`.
bool Match(absl::string_view pattern, absl::string_view path, Target& target) {
  const size_t wild = pattern.find_first_of("*+~");
  if (wild == absl::string_view::npos) return path == pattern;
  if (!absl::ConsumePrefix(&path, pattern.substr(0, wild)) ||
      !absl::ConsumeSuffix(&path, pattern.substr(wild + 1))) {
    return false;
  }
  if (pattern[wild] == '~') return true;
  const std::vector<absl::string_view> parts = absl::StrSplit(path, '/');
  const bool has_version = pattern[wild] == '*' && parts.size() == 3 &&
                           parts[1] == "versions" && !parts[2].empty();
  if (parts[0].empty() || (parts.size() > 1 && !has_version)) return false;
  target.model = PercentDecoded(parts[0]);
  if (has_version) target.version = PercentDecoded(parts[2]);
  return true;
}

absl::string_view PathOf(const HttpRequest& request) {
  return absl::StripSuffix(request.path, "/");
}

// Null if there is none.
const Route* FindRoute(const HttpRequest& request, Target& target) {
  for (const Route& route : kRoutes) {
    if (Match(route.pattern, PathOf(request), target)) return &route;
  }
  return nullptr;
}

Access AccessTo(const HttpRequest& request) {
  Target target;
  const Route* route = FindRoute(request, target);
  return route == nullptr ? Access::kUser : route->access;
}

absl::Status Screen(const Tasks& tasks, const HttpRequest& request) {
  Target target;
  const Route* route = FindRoute(request, target);
  if (route == nullptr || route->task == nullptr) return absl::OkStatus();
  return tasks.Screen(route->task, target.model, request.ticket);
}

void Serve(Call& call) {
  if (const Route* route = FindRoute(call.request, call)) {
    if (auto refusal = RefuseOtherMethods(call.request, route->method)) {
      return call.respond(*std::move(refusal));
    }
    return route->serve(call);
  }
  const absl::string_view path = PathOf(call.request);
  for (const auto& [pattern, feature] : kRefusals) {
    if (!Match(pattern, path, call)) continue;
    return call.respond(ErrorReply(NotOffered(feature, Quoted(path))));
  }
  call.respond(ErrorReply(
      404, absl::StrCat("there is no path ", Quoted(call.request.path),
                        "; this port serves the Open Inference Protocol under "
                        "/v2, /v1/models/NAME:detect and :classify, and the "
                        "console at /")));
}

}  // namespace

HttpRoutes ApiRoutes(const Tasks& tasks, const Inference& inference,
                     const Control& control, const Console& console) {
  return {
      .access = AccessTo,
      .screen = [&](const HttpRequest& head) { return Screen(tasks, head); },
      .handler =
          [&](HttpRequest request, const HttpRespond& respond) {
            Call call{{},      tasks,   inference,
                      control, console, std::move(request),
                      respond};
            Serve(call);
          }};
}

HttpRoutes MetricsRoutes(const Control& control,
                         std::function<std::string()> scrape) {
  auto handler = [&control, scrape = std::move(scrape)](
                     const HttpRequest& request, const HttpRespond& respond) {
    const absl::string_view path = PathOf(request);
    const bool is_probe = path == kLivePath || path == kReadyPath;
    if (path != "/metrics" && !is_probe) {
      return respond({404, "not found; this port serves /metrics\n",
                      "text/plain; charset=utf-8"});
    }
    if (auto refusal = RefuseOtherMethods(request, "GET")) {
      return respond(*std::move(refusal));
    }
    if (is_probe) return respond(ProbeReply(path, control));
    respond({200, scrape(), "text/plain; version=0.0.4; charset=utf-8"});
  };
  return {.access = [](const HttpRequest& /*head*/) { return Access::kProbe; },
          .handler = std::move(handler)};
}

}  // namespace inferry
