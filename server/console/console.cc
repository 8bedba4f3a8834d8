#include "server/console/console.h"

#include <span>
#include <utility>
#include <vector>

#include "absl/functional/bind_front.h"
#include "absl/strings/numbers.h"
#include "engine/base/status.h"
#include "server/base/json_writer.h"
#include "server/base/text.h"
#include "server/console/page.h"
#include "server/servables/network/loaded_network.h"
#include "server/servables/sequencing.h"
#include "server/tasks/tasks.h"

namespace inferry {
namespace {

void WriteTensors(std::span<const DataDesc> descs, JsonWriter& json) {
  json.BeginArray();
  for (const DataDesc& desc : descs) {
    json.BeginObject().Key("name").String(desc.name);
    json.Key("type").String(TypeString(desc));
    json.Key("shape").Values(desc.shape);
    json.Key("layout").String(NameOf(desc.layout)).EndObject();
  }
  json.EndArray();
}

void WriteTextFacts(const TextModel& text, JsonWriter& json) {
  json.BeginObject().Key("max_tokens").Value(text.spec()->max_tokens);
  json.Key("dimensions").Value(text.CanEmbed().ok() ? text.dimensions() : 0);
  json.Key("prompt_names").BeginArray();
  for (const auto& [name, prompt] : text.spec()->prompts) json.String(name);
  json.EndArray().EndObject();
}

// Leaves the object open.
void BeginStep(const StepReport& step, JsonWriter& json) {
  json.BeginObject().Key("operation").String(step.operation);
  json.Key("backend").String(step.backend).Key("method").String(step.method);
  json.Key("output").String(step.output).Key("node").String(step.node);
}

void Write(const std::vector<StepReport>& steps, JsonWriter& json) {
  json.Key("steps").BeginArray();
  for (const StepReport& step : steps) {
    BeginStep(step, json);
    json.EndObject();
  }
  json.EndArray();
}

// The thread gives way to requests, so only a step's fastest run is its own.
void Write(const Profile& profile, JsonWriter& json) {
  WriteTensors(profile.inputs, json.Key("inputs"));
  json.Key("runs").Value(profile.times.runs()).Key("steps").BeginArray();
  for (const auto& [place, step] : profile.times.steps()) {
    BeginStep(step.report, json);
    json.Key("seconds").Value(step.min);
    json.Key("flops").Value(step.flops / step.count).EndObject();
  }
  json.EndArray();
}

void Write(const SlowRequest& request, bool shows_ids, JsonWriter& json) {
  json.BeginObject().Key("task").String(request.task);
  json.Key("version").String(request.version);
  json.Key("code").String(absl::StatusCodeToString(request.code));
  json.Key("age_seconds").Value(Seconds(Clock::now() - request.end));
  json.Key("seconds").Value(Seconds(request.length()));
  json.Key("batch_size").Value(request.stages.longest_batch.size);
  json.Key("request_id").String(shows_ids ? request.id : "");
  json.Key("trace_id").String(shows_ids ? request.trace_id : "");
  json.Key("stages").BeginArray();
  for (const StageSpan& span : request.stages.sequence) {
    json.BeginObject().Key("stage").String(NameOf(span.stage));
    json.Key("start").Value(Seconds(span.start - request.start));
    json.Key("seconds").Value(Seconds(span.length())).EndObject();
  }
  json.EndArray().EndObject();
}

template <typename Result>
Profiler::Done<Result> Responding(const HttpRespond& respond) {
  return [respond](const absl::StatusOr<Result>& result) {
    HttpReply reply = ObjectReply([&](JsonWriter& json) {
      if (result.ok()) Write(*result, json);
      return result.status();
    });
    // Counted as an overload, a refused profile would ask for more replicas.
    reply.fault = absl::Status(reply.fault.code(), reply.fault.message());
    respond(std::move(reply));
  };
}

absl::StatusOr<std::optional<int>> SizeIn(const HttpRequest& request) {
  std::optional<int> size;
  for (const auto& [name, value] : QueryOf(request)) {
    if (name != "size") {
      return Invalid("unexpected query parameter ", Quoted(name),
                     "; this path takes `size`");
    }
    if (!absl::SimpleAtoi(value, &size.emplace())) {
      return Invalid("`size` must be a whole number, not ", Quoted(value));
    }
  }
  return size;
}

}  // namespace

HttpRoutes Console::Routes() const {
  const auto page = [](const HttpRequest& request) {
    return PageReply(request.name.empty() ? "index.html" : request.name);
  };
  const auto reach = [this](const HttpRequest&) { return DescribeReach(); };
  const auto model = [this](const HttpRequest& request) {
    return DescribeModel(request.name, request.version);
  };
  return {
      // A browser sends no token for a page, and these files hold no data.
      {"GET", "", Replying(page), Access::kPage},
      {"GET", "/console/page/+", Replying(page), Access::kPage},
      {"GET", "/console/reach", Replying(reach)},
      {"GET", "/console/models/*/plan",
       absl::bind_front(&Console::ListSteps, this)},
      {"POST", "/console/models/*/profile",
       absl::bind_front(&Console::TimeSteps, this)},
      {"GET", "/console/models/+/slowest",
       Replying(absl::bind_front(&Console::ListSlowRequests, this))},
      // Last, since its name could be OWNER/NAME.
      {"GET", "/console/models/*", Replying(model)},
  };
}

HttpReply Console::DescribeReach() const {
  return ObjectReply([&](JsonWriter& json) {
    json.Key("http").BeginObject();
    json.Key("needs_certificate").Value(reach_.http_needs_certificate);
    json.EndObject();
    if (const std::optional<Reach::Grpc>& grpc = reach_.grpc) {
      json.Key("grpc").BeginObject().Key("host").String(grpc->host);
      json.Key("port").Value(grpc->port).Key("tls").Value(grpc->has_tls);
      json.Key("needs_certificate").Value(grpc->needs_certificate).EndObject();
    }
    return absl::OkStatus();
  });
}

HttpReply Console::DescribeModel(const std::string& name,
                                 const std::string& version) const {
  return ObjectReply([&](JsonWriter& json) {
    ASSIGN_OR_RETURN(const ModelPtr model, repository_.Find(name, version));
    json.Key("tasks").BeginArray();
    for (const Task task : kAllTasks) {
      if (model->Offers(task).ok()) json.String(NameOf(task));
    }
    json.EndArray().Key("contexts").String(model->ListContexts());
    json.Key("unbatchable_reason").String(model->UnbatchableReason());
    json.Key("weight_bytes").Value(model->MeasureMemory().weight_bytes);
    json.Key("label_count").Value(model->labels().size());
    const LoadedNetwork* const network = model->network();
    if (network != nullptr && network->text().spec() != nullptr)
      WriteTextFacts(network->text(), json.Key("text"));
    const Signature& shown = ShownView(model->signature());
    WriteTensors(shown.model_inputs, json.Key("inputs"));
    WriteTensors(shown.model_outputs, json.Key("outputs"));
    return absl::OkStatus();
  });
}

HttpReply Console::ListSlowRequests(const HttpRequest& request) const {
  return ObjectReply([&](JsonWriter& json) {
    json.Key("requests").BeginArray();
    for (const SlowRequest& slow :
         slow_requests_.List(request.name, Clock::now()))
      Write(slow, slow.owner == request.ticket->owner, json);
    json.EndArray();
    return absl::OkStatus();
  });
}

void Console::ListSteps(const HttpRequest& request,
                        const HttpRespond& respond) const {
  absl::StatusOr<ModelPtr> model =
      repository_.Find(request.name, request.version);
  if (!model.ok()) return respond(ErrorReply(model.status()));
  request.ticket->timeline.model = request.name;
  profiler_.ListSteps(*std::move(model), request.ticket,
                      Responding<std::vector<StepReport>>(respond));
}

void Console::TimeSteps(const HttpRequest& request,
                        const HttpRespond& respond) const {
  absl::StatusOr<ModelPtr> model =
      repository_.Find(request.name, request.version);
  if (!model.ok()) return respond(ErrorReply(model.status()));
  request.ticket->timeline.model = request.name;
  const absl::StatusOr<std::optional<int>> size = SizeIn(request);
  if (!size.ok()) return respond(ErrorReply(size.status()));
  profiler_.TimeSteps(*std::move(model), *size, request.ticket,
                      Responding<Profile>(respond));
}

}  // namespace inferry
