// The gRPC calls for texts, with their messages as JSON.

#include <utility>

#include "proto/convert/message_json.h"
#include "server/http/text/text_call.h"
#include "server/http/text/text_routes.h"
#include "server/servables/text_batches.h"

namespace inferry {
namespace {

template <typename Response, typename Result>
Response ResponseFor(const Answer<Result>& answer) {
  Response response;
  response.set_model(answer.model);
  response.set_model_version(answer.model_version);
  return response;
}

template <typename Response, typename Result>
Reply<Result> RespondingForEach(const HttpRespond& respond) {
  return RespondingInJson<Result>(
      respond, [](const Answer<Result>& answer, JsonWriter& json) {
        auto response = ResponseFor<Response>(answer);
        for (const Result& result : answer.results)
          *response.add_results() = ToProto(result);
        WriteMessage(response, json);
      });
}

TextBatch ReadBatch(TextCall& call, const char* field) {
  absl::StatusOr<TextBatch> read =
      BatchOfTexts(call.Strings(call[field]), call.Strings(call["text_pairs"]));
  call.Fail(read.status());
  TextBatch batch = std::move(read).value_or(TextBatch());
  batch.prompt_name = call.String("prompt_name");
  batch.refuses_long_texts = call.Bool("refuse_long_texts").value_or(false);
  batch.field = field;
  return batch;
}

void Rerank(TextCall& call, const HttpRespond& respond) {
  call.RefuseKeysBut({"query", "documents", "top_k", "refuse_long_texts"});
  TextBatch batch = ReadBatch(call, "documents");
  batch.query = call.RequiredString("query");
  const auto write = [top_k = call.Count("top_k", 0)](
                         const Answer<TextScore>& answer, JsonWriter& json) {
    auto response = ResponseFor<v1::RerankResponse>(answer);
    WriteRanking(answer.results, top_k, response);
    WriteMessage(response, json);
  };
  call.tasks().Rerank(call.Finish(Task::kRerank, std::move(batch)), {},
                      RespondingInJson<TextScore>(respond, write));
}

}  // namespace

void ServeEmbedTexts(const Tasks& tasks, HttpRequest request,
                     const HttpRespond& respond) {
  TextCall call(tasks, std::move(request));
  call.RefuseKeysBut(
      {"texts", "prompt_name", "normalize", "dimensions", "refuse_long_texts"});
  const EmbedOptions options = {call.Bool("normalize"),
                                call.Count("dimensions", 0)};
  tasks.Embed(call.Finish(Task::kEmbed, ReadBatch(call, "texts")), options,
              RespondingForEach<v1::EmbedResponse, Embedding>(respond));
}

void ServeClassifyTexts(const Tasks& tasks, HttpRequest request,
                        const HttpRespond& respond) {
  TextCall call(tasks, std::move(request));
  call.RefuseKeysBut({"texts", "text_pairs", "top_k", "refuse_long_texts"});
  const ClassifyQuery query = {call.Count("top_k", 0)};
  tasks.ClassifyTexts(
      call.Finish(Task::kClassify, ReadBatch(call, "texts")), query,
      RespondingForEach<v1::ClassifyResponse, TextClasses>(respond));
}

HttpRoutes NativeTextRoutes(const Tasks& tasks) {
  return {TextRoute(tasks, "/v1/models/*:rerank", Task::kRerank, Rerank)};
}

}  // namespace inferry
