// Reranking as Cohere and Jina shape it. A reply has the members of both.

#include <string>
#include <utility>

#include "server/http/text/text_call.h"
#include "server/http/text/text_routes.h"
#include "server/servables/text_batches.h"

namespace inferry {
namespace {

// Cohere's clients read the first, and Jina's the second.
void AsRerankError(HttpReply& reply) {
  JsonWriter json;
  reply.body = json.BeginObject()
                   .Key("message")
                   .String(reply.error)
                   .Key("detail")
                   .String(reply.error)
                   .EndObject()
                   .Take();
}

std::vector<std::string> ReadDocuments(TextCall& call) {
  const JsonValue& list = call["documents"];
  if (list.kind != JsonValue::kNull) call.Fail(list.Expect(JsonValue::kArray));
  std::vector<std::string> texts;
  for (const JsonValue& item : list.items) {
    const JsonValue* text =
        item.kind == JsonValue::kObject
            ? item.Member("text", JsonValue::kString).value_or(&item)
            : &item;
    if (text->kind != JsonValue::kString ||
        std::ranges::count(item.items, "image", &JsonValue::key) > 0) {
      call.Fail(Invalid(
          "documents[", texts.size(),
          "] must be a string, or an object with a `text` and no `image`"));
      break;
    }
    texts.emplace_back(text->text);
  }
  return texts;
}

// `documents` is empty unless they are to be returned.
void WriteReply(const Answer<TextScore>& answer, int top_n,
                const std::vector<std::string>& documents, JsonWriter& json) {
  v1::RerankResponse ranking;
  WriteRanking(answer.results, top_n, ranking);
  json.BeginObject()
      .Key("model")
      .String(answer.model)
      .Key("results")
      .BeginArray();
  for (const v1::RankedDocument& ranked : ranking.results()) {
    json.BeginObject()
        .Key("index")
        .Value(ranked.index())
        .Key("relevance_score")
        .Value(ranked.score());
    if (!documents.empty())
      json.Key("document")
          .BeginObject()
          .Key("text")
          .String(documents[ranked.index()])
          .EndObject();
    json.EndObject();
  }
  const int64_t tokens = CountTokens(answer.results);
  json.EndArray()
      .Key("usage")
      .BeginObject()
      .Key("total_tokens")
      .Value(tokens)
      .EndObject();
  json.Key("meta")
      .BeginObject()
      .Key("tokens")
      .BeginObject()
      .Key("input_tokens")
      .Value(tokens)
      .EndObject();
  json.EndObject().EndObject();
}

void Rerank(TextCall& call, const HttpRespond& respond) {
  call.RefuseKeys({"rank_fields", "max_chunks_per_doc", "max_tokens_per_doc"});
  std::vector<std::string> documents = ReadDocuments(call);
  const auto returned = std::make_shared<std::vector<std::string>>();
  if (call.Bool("return_documents").value_or(false)) *returned = documents;
  TextBatch batch =
      call.BatchOf(InputsOfTexts(std::move(documents)), "documents");
  batch.query = call.RequiredString("query");
  const char* const top_key =
      call["top_n"].kind == JsonValue::kNull ? "top_k" : "top_n";
  const auto write = [top_n = call.Count(top_key, 1), returned](
                         const Answer<TextScore>& answer, JsonWriter& json) {
    WriteReply(answer, top_n, *returned, json);
  };
  call.tasks().Rerank(call.Finish(Task::kRerank, std::move(batch)),
                      {Scoring::kProbability},
                      RespondingInJson<TextScore>(respond, write));
}

}  // namespace

HttpRoutes RerankRoutes(const Tasks& tasks) {
  using schema::kInteger;
  using schema::kText;
  using schema::ListOf;
  using schema::Object;
  const std::string document = Object({{"text!", kText}});
  const auto route = [&](absl::string_view path, const char* id) {
    return TextRoute(tasks, path, Task::kRerank, Rerank, AsRerankError)
        .With({.id = id,
               .summary = "Rerank, as in Cohere's and Jina's APIs",
               .answer = Object(
                   {{"model!", kText},
                    {"results!",
                     ListOf(Object({{"index!", kInteger},
                                    {"relevance_score!", schema::kNumber},
                                    {"document", document}}))},
                    {"usage!", Object({{"total_tokens!", kInteger}})}}),
               .bodies = TextBody(
                   {{"query!", kText},
                    {"documents!", ListOf(schema::AnyOf({kText, document}))},
                    {"top_n", kInteger},
                    {"return_documents", schema::kFlag}}),
               .error = Object({{"message!", kText}, {"detail!", kText}})});
  };
  return {route("/v1/rerank", "cohere_rerank"),
          route("/v2/rerank", "cohere_rerank_v2")};
}

}  // namespace inferry
