// The routes of Text Embeddings Inference, with its defaults.

#include <climits>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "server/base/text.h"
#include "server/http/text/tei_docs.h"
#include "server/http/text/tei_info.h"
#include "server/http/text/text_call.h"
#include "server/http/text/text_routes.h"
#include "server/http/when_loaded.h"
#include "server/protocol/errors.h"
#include "server/servables/text_batches.h"

namespace inferry {
namespace {

void AsTeiError(HttpReply& reply) {
  const char* type = "Validation";
  if (reply.error.ends_with(kHasNoText)) {
    type = "Empty";
  } else if (reply.status == 429 || reply.status == 503) {
    type = reply.status == 429 ? "Overloaded" : "Unhealthy";
  } else if (reply.status == 500 || absl::IsFailedPrecondition(reply.fault)) {
    type = "Backend";
    reply.status = 424;
  } else if (reply.status == 400) {
    reply.status = 422;
  }
  JsonWriter json;
  reply.body = json.BeginObject()
                   .Key("error")
                   .String(reply.error)
                   .Key("error_type")
                   .String(type)
                   .EndObject()
                   .Take();
}

Scoring ScoringOf(TextCall& call) {
  return call.Bool("raw_scores").value_or(false) ? Scoring::kRaw
                                                 : Scoring::kProbability;
}

void Embed(TextCall& call, const HttpRespond& respond) {
  call.RefuseKeys({"candidate_labels", "targets", "max_new_tokens"});
  const EmbedOptions options = {call.Bool("normalize").value_or(true),
                                call.Count("dimensions", 1)};
  const auto write = [](const Answer<Embedding>& answer, JsonWriter& json) {
    json.BeginArray();
    for (const Embedding& embedding : answer.results)
      json.Values(embedding.values);
    json.EndArray();
  };
  call.tasks().Embed(
      call.Finish(Task::kEmbed,
                  call.BatchOf(call.TextsOrTokens(call["inputs"]), "inputs")),
      options, RespondingInJson<Embedding>(respond, write));
}

void Similarity(TextCall& call, const HttpRespond& respond) {
  const auto source =
      call["inputs"].Member("source_sentence", JsonValue::kString);
  const auto others = call["inputs"].Member("sentences", JsonValue::kArray);
  std::vector<std::string> texts;
  if (source.ok() && others.ok() && (*source)->kind == JsonValue::kString) {
    texts = call.Strings(**others);
    if (!texts.empty()) texts.emplace_back((*source)->text);
  } else {
    call.Fail(Invalid(
        "`inputs` must have a source_sentence, and a list of sentences"));
  }
  const auto write = [](const Answer<Embedding>& answer, JsonWriter& json) {
    const std::vector<float>& last = answer.results.back().values;
    json.BeginArray();
    for (size_t i = 0; i + 1 < answer.results.size(); ++i)
      json.Value(static_cast<float>(std::inner_product(
          last.begin(), last.end(), answer.results[i].values.begin(), 0.0)));
    json.EndArray();
  };
  call.tasks().Embed(
      call.Finish(Task::kEmbed,
                  call.BatchOf(InputsOfTexts(std::move(texts)), "sentences")),
      {.normalize = true}, RespondingInJson<Embedding>(respond, write));
}

void Rerank(TextCall& call, const HttpRespond& respond) {
  std::vector<std::string> texts = call.Strings(call["texts"]);
  const auto returned = std::make_shared<std::vector<std::string>>();
  if (call.Bool("return_text").value_or(false)) *returned = texts;
  TextBatch batch = call.BatchOf(InputsOfTexts(std::move(texts)), "texts");
  batch.query = call.RequiredString("query");
  const RerankQuery query = {ScoringOf(call)};
  const auto write = [returned](const Answer<TextScore>& answer,
                                JsonWriter& json) {
    v1::RerankResponse ranking;
    WriteRanking(answer.results, 0, ranking);
    json.BeginArray();
    for (const v1::RankedDocument& ranked : ranking.results()) {
      json.BeginObject().Key("index").Value(ranked.index());
      if (!returned->empty())
        json.Key("text").String((*returned)[ranked.index()]);
      json.Key("score").Value(ranked.score()).EndObject();
    }
    json.EndArray();
  };
  call.tasks().Rerank(call.Finish(Task::kRerank, std::move(batch)), query,
                      RespondingInJson<TextScore>(respond, write));
}

// From a string, or a list of one or two.
TextInput ReadTextOrPair(TextCall& call, const JsonValue& value) {
  std::vector<std::string> texts = call.Strings(value);
  if (texts.empty() || texts.size() > 2) {
    call.Fail(
        Invalid("`inputs` must be a string, a pair of them, or a list of lists "
                "of one or two"));
    return {};
  }
  TextInput input = {std::move(texts[0])};
  if (texts.size() == 2) input.pair = std::move(texts[1]);
  return input;
}

// Entities go as Hugging Face's token classification gives them.
void WritePrediction(const TextClasses& found, JsonWriter& json) {
  json.BeginArray();
  for (const ClassScore& one : found.classes)
    json.BeginObject()
        .Key("score")
        .Value(one.probability)
        .Key("label")
        .String(one.class_name)
        .EndObject();
  for (const TextEntity& one : found.entities) {
    json.BeginObject()
        .Key("entity_group")
        .String(one.type.class_name)
        .Key("score")
        .Value(one.type.probability);
    json.Key("word")
        .String(one.text)
        .Key("start")
        .Value(one.start)
        .Key("end")
        .Value(one.end)
        .EndObject();
  }
  json.EndArray();
}

// TEI reads a list of strings as a pair, and Hugging Face's clients as a batch.
enum class PredictRules : uint8_t { kTei, kHuggingFace, kHuggingFaceOfPairs };

// For Hugging Face's clients, the classes of a lone text go in a list too.
void Predict(TextCall& call, const HttpRespond& respond, PredictRules rules) {
  const JsonValue& inputs = call["inputs"];
  const bool nests_classes = rules != PredictRules::kTei;
  const bool is_flat =
      !inputs.items.empty() && inputs.items[0].kind != JsonValue::kArray;
  const bool lists_texts = is_flat && rules == PredictRules::kHuggingFace;
  if (lists_texts && inputs.items.size() == 2) {
    call.Fail(
        Invalid("two strings in `inputs` could be a pair or a batch; send [[A, "
                "B]] for a pair, or [[A], [B]] for two texts"));
  }
  const bool is_batch =
      inputs.kind == JsonValue::kNull ||
      (inputs.kind == JsonValue::kArray && (lists_texts || !is_flat));
  std::vector<TextInput> items;
  for (const JsonValue& item :
       is_batch ? std::span(inputs.items) : std::span(&inputs, 1))
    items.push_back(ReadTextOrPair(call, item));
  call.RefuseKeys({"function_to_apply", "ignore_labels", "stride",
                   "candidate_labels", "targets"});
  call.RefuseUnless("aggregation_strategy", "first");
  const int top_k = call.Count("top_k", 1);
  const ClassifyQuery query = {top_k > 0 ? top_k : INT_MAX, ScoringOf(call)};
  const auto write = [=](const Answer<TextClasses>& answer, JsonWriter& json) {
    const bool nests =
        is_batch || (nests_classes && !answer.results[0].classes.empty());
    if (nests) json.BeginArray();
    for (const TextClasses& found : answer.results)
      WritePrediction(found, json);
    if (nests) json.EndArray();
  };
  call.tasks().ClassifyTexts(
      call.Finish(Task::kClassify, call.BatchOf(std::move(items), "inputs")),
      query, RespondingInJson<TextClasses>(respond, write));
}

void Tokenize(TextCall& call, const HttpRespond& respond) {
  const TokenizeQuery query = {call.Bool("add_special_tokens").value_or(true)};
  const auto write = [](const Answer<SpelledTokens>& answer, JsonWriter& json) {
    json.BeginArray();
    for (const SpelledTokens& tokens : answer.results) {
      json.BeginArray();
      for (const auto& [id, text, place] : tokens) {
        json.BeginObject()
            .Key("id")
            .Value(id)
            .Key("text")
            .String(text)
            .Key("special")
            .Value(!place);
        if (place) {
          json.Key("start")
              .Value(place->first)
              .Key("stop")
              .Value(place->second);
        } else {
          json.Key("start").Null().Key("stop").Null();
        }
        json.EndObject();
      }
      json.EndArray();
    }
    json.EndArray();
  };
  call.tasks().Tokenize(
      call.Finish(
          Task::kTokenize,
          call.BatchOf(InputsOfTexts(call.Strings(call["inputs"])), "inputs")),
      query, RespondingInJson<SpelledTokens>(respond, write));
}

// Hugging Face's clients post every task to the address that they are given.
void ServeByKind(TextCall& call, const HttpRespond& respond) {
  if (call["query"].kind != JsonValue::kNull) return Rerank(call, respond);
  if (call["inputs"].kind == JsonValue::kObject)
    return Similarity(call, respond);
  // Embedding and classifying look alike. A cross-encoder is for neither.
  absl::StatusOr<ModelPtr> model = call.FindModel(Task::kEmbed);
  const absl::StatusOr<ModelPtr> classifier = call.FindModel(Task::kClassify);
  const bool has_classifier =
      classifier.ok() ? !(*classifier)->Offers(Task::kRerank).ok()
                      : absl::IsInvalidArgument(classifier.status());
  if (!model.ok() || has_classifier) model = call.FindModel(Task::kTokenize);
  call.Fail(model.status());
  if (model.ok() && (*model)->Offers(Task::kClassify).ok())
    return Predict(call, respond,
                   (*model)->Offers(Task::kRerank).ok()
                       ? PredictRules::kHuggingFaceOfPairs
                       : PredictRules::kHuggingFace);
  Embed(call, respond);
}

HttpRoute Refusing(absl::string_view pattern, const char* feature) {
  return {.method = "POST",
          .pattern = pattern,
          .handler = Replying([feature](const HttpRequest& request) {
            return ErrorReply(NotOffered(feature, Quoted(request.path)));
          }),
          .reshape_error = AsTeiError};
}

}  // namespace

HttpRoutes TeiRoutes(const Tasks& tasks, const Control& control) {
  const auto predict = [](TextCall& call, const HttpRespond& respond) {
    Predict(call, respond, PredictRules::kTei);
  };
  const HttpHandler health = Replying([&control](const HttpRequest&) {
    return HttpReply{control.IsReady() ? 200 : 503};
  });
  return {TextRoute(tasks, "/embed", Task::kEmbed, Embed, AsTeiError)
              .With(TeiEmbedDoc()),
          TextRoute(tasks, "/similarity", Task::kEmbed, Similarity, AsTeiError)
              .With(TeiSimilarityDoc()),
          TextRoute(tasks, "/rerank", Task::kRerank, Rerank, AsTeiError)
              .With(TeiRerankDoc()),
          TextRoute(tasks, "/predict", Task::kClassify, predict, AsTeiError)
              .With(TeiPredictDoc()),
          TextRoute(tasks, "/tokenize", Task::kTokenize, Tokenize, AsTeiError)
              .With(TeiTokenizeDoc()),
          TextRoute(tasks, "", Task::kEmbed, ServeByKind, AsTeiError)
              .With(TeiRootDoc()),
          {.method = "GET",
           .pattern = "/info",
           .handler = WhenLoaded(
               tasks, Replying([&tasks, &control](const HttpRequest& request) {
                 return TeiInfo(tasks, control, request);
               })),
           .reshape_error = AsTeiError,
           .doc = TeiInfoDoc()},
          HttpRoute{"GET", "/health", health, Access::kProbe}.With(
              {"tei_health", "The readiness probe, as in TEI"}),
          HttpRoute{"GET", "/ping", health, Access::kProbe}.With(
              {"tei_ping", "The readiness probe, as in TEI"}),
          Refusing("/embed_all", "embeddings of each token"),
          Refusing("/embed_sparse", "sparse embeddings"),
          Refusing("/decode", "decoding of tokens")};
}

}  // namespace inferry
