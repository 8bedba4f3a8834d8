#include "server/http/native_routes.h"

#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "proto/convert/message_json.h"
#include "proto/convert/tensor_proto.h"
#include "server/base/json_writer.h"
#include "server/http/message_reader.h"
#include "server/http/schema.h"
#include "server/protocol/native_calls.h"

namespace inferry {
namespace {

// How many texts were cut, where the response tells.
template <typename Response>
std::optional<int> CountCutTexts(const Response& response) {
  if constexpr (requires { response.truncated_documents(); }) {
    return response.truncated_documents();
  } else if constexpr (requires { response.results(0).truncated(); }) {
    return std::ranges::count_if(response.results(), &v1::Embedding::truncated);
  } else if constexpr (requires { response.results(0).text(); }) {
    return std::ranges::count_if(response.results(), [](const auto& result) {
      return result.text().truncated();
    });
  }
  return std::nullopt;
}

absl::Status AddOutputs(NativeAnswer<v1::PredictResponse>& answer,
                        MemoryCharge& memory) {
  for (const v1::Tensor& output : answer.message.outputs()) {
    RETURN_IF_ERROR(memory.Grow(
        JsonWriter::kMaxNumberBytes *
        ElementCount({output.shape().begin(), output.shape().end()})));
  }
  for (const auto& [name, tensor] : answer.raw_outputs) {
    RETURN_IF_ERROR(memory.Grow(2 * tensor.byte_size()));
    *answer.message.add_outputs() = ToProto(name, tensor);
  }
  return absl::OkStatus();
}

template <typename Response>
HttpReply ReplyTo(NativeAnswer<Response>& answer, BodyForm form,
                  Ticket& ticket) {
  const Response& response = answer.message;
  HttpReply reply = ObjectReply([&](JsonWriter& json) {
    if constexpr (requires { response.outputs(); }) {
      RETURN_IF_ERROR(AddOutputs(answer, ticket.memory));
    } else if (form == BodyForm::kPicture) {
      json.Key("model").String(response.model());
      json.Key("model_version").String(response.model_version());
      WriteMembers(response.results(0), json);
      return absl::OkStatus();
    }
    WriteMembers(response, json);
    return absl::OkStatus();
  });
  const std::optional<int> cut = CountCutTexts(response);
  if (cut && form != BodyForm::kPicture)
    reply.headers.emplace_back("Inferry-Truncated", absl::StrCat(*cut));
  return reply;
}

RouteDoc DocOf(Task task, const char* summary,
               const schema::Descriptor& request,
               const schema::Descriptor& response) {
  RouteDoc doc = {
      .id = NameOf(task), .summary = summary, .answer = schema::Of(response)};
  schema::Members in_json;
  schema::Members in_form;
  for (int i = 0; i < request.field_count(); ++i) {
    const schema::FieldDescriptor& field = *request.field(i);
    if (!IsInBody(field)) continue;
    const auto& member =
        in_json.emplace_back(field.name(), schema::OfInput(field));
    if (IsInQuery(field)) doc.query.push_back(member);
    if (field.name() == "images") {
      in_form.emplace_back(field.name(), schema::ListOf(schema::kFile));
    } else if (field.message_type() == nullptr) {
      in_form.push_back(member);
    }
  }
  doc.bodies = JsonBody(schema::Object(in_json));
  if (request.FindFieldByName("images") == nullptr) return doc;
  doc.bodies.emplace_back("multipart/form-data", schema::Object(in_form));
  doc.bodies.emplace_back("application/octet-stream", schema::kFile);
  if (const auto* const results = response.FindFieldByName("results")) {
    schema::Members lone = schema::MembersOf(*results->message_type());
    lone.insert(lone.begin(),
                {{"model!", schema::kText}, {"model_version!", schema::kText}});
    doc.answer = schema::AnyOf({doc.answer, schema::Object(lone)});
  }
  return doc;
}

template <typename WireRequest, typename Response>
HttpRoute NativeRoute(const Tasks& tasks, absl::string_view pattern, Task task,
                      const char* summary) {
  const auto serve = [&tasks](HttpRequest request, const HttpRespond& respond) {
    WireRequest message;
    // Those who send JSON expect numbers.
    if constexpr (requires { message.outputs_as_values(); })
      message.set_outputs_as_values(true);
    const absl::StatusOr<BodyForm> form =
        CatchExceptions([&] { return ReadMessage(request, message); });
    StartNative({tasks, request.ticket, form.status()}, message,
                [respond, ticket = request.ticket,
                 form = form.value_or(BodyForm::kJson)](
                    absl::StatusOr<NativeAnswer<Response>> answer) {
                  respond(answer.ok() ? ReplyTo(*answer, form, *ticket)
                                      : ErrorReply(answer.status()));
                });
  };
  return {.method = "POST",
          .pattern = pattern,
          .handler = serve,
          .screen =
              [&tasks, task](const HttpRequest& head) {
                return tasks.Screen(task, head.name, head.ticket);
              },
          .doc = DocOf(task, summary, *WireRequest::descriptor(),
                       *Response::descriptor())};
}

}  // namespace

HttpRoutes NativeRoutes(const Tasks& tasks) {
  return {
      NativeRoute<v1::DetectRequest, v1::DetectResponse>(
          tasks, "/v1/models/*:detect", Task::kDetect,
          "Find objects in pictures"),
      NativeRoute<v1::ClassifyRequest, v1::ClassifyResponse>(
          tasks, "/v1/models/*:classify", Task::kClassify,
          "Classify pictures or texts, or find the entities in texts"),
      NativeRoute<v1::EmbedRequest, v1::EmbedResponse>(
          tasks, "/v1/models/*:embed", Task::kEmbed,
          "Compute an embedding for each text or picture"),
      NativeRoute<v1::RerankRequest, v1::RerankResponse>(
          tasks, "/v1/models/*:rerank", Task::kRerank,
          "Rank documents by relevance to a query"),
      NativeRoute<v1::PredictRequest, v1::PredictResponse>(
          tasks, "/v1/models/*:predict", Task::kPredict,
          "Run a model on tensors, pictures or texts, and return its outputs")};
}

}  // namespace inferry
