#include "server/http/text/tei_docs.h"

#include <utility>

#include "server/http/schema.h"
#include "server/http/text/text_call.h"

namespace inferry {
namespace {

using schema::AnyOf;
using schema::kFlag;
using schema::kInteger;
using schema::kNumber;
using schema::kText;
using schema::ListOf;
using schema::Object;

RouteDoc TeiDoc(const char* id, const char* summary, std::string answer,
                RouteDoc::Schemas bodies) {
  return {id,
          summary,
          std::move(answer),
          std::move(bodies),
          {{"model", kText}},
          Object({{"error!", kText}, {"error_type!", kText}})};
}

}  // namespace

RouteDoc TeiEmbedDoc() {
  return TeiDoc(
      "tei_embed", "Embed texts, as in TEI", ListOf(ListOf(kNumber)),
      TextBody({{"inputs!", AnyOf({kText, ListOf(kText), ListOf(kInteger),
                                   ListOf(ListOf(kInteger))})},
                {"normalize", kFlag},
                {"dimensions", kInteger}}));
}

RouteDoc TeiSimilarityDoc() {
  return TeiDoc(
      "tei_similarity", "Score sentences against a source sentence, as in TEI",
      ListOf(kNumber),
      TextBody({{"inputs!", Object({{"source_sentence!", kText},
                                    {"sentences!", ListOf(kText)}})}}));
}

RouteDoc TeiRerankDoc() {
  return TeiDoc(
      "tei_rerank", "Rerank, as in TEI",
      ListOf(
          Object({{"index!", kInteger}, {"score!", kNumber}, {"text", kText}})),
      TextBody({{"query!", kText},
                {"texts!", ListOf(kText)},
                {"raw_scores", kFlag},
                {"return_text", kFlag}}));
}

RouteDoc TeiPredictDoc() {
  const std::string one = Object({{"score!", kNumber},
                                  {"label", kText},
                                  {"entity_group", kText},
                                  {"word", kText},
                                  {"start", kInteger},
                                  {"end", kInteger}});
  return TeiDoc(
      "tei_predict", "Classify texts or find their entities, as in TEI",
      AnyOf({ListOf(one), ListOf(ListOf(one))}),
      TextBody(
          {{"inputs!", AnyOf({kText, ListOf(kText), ListOf(ListOf(kText))})},
           {"raw_scores", kFlag},
           {"top_k", kInteger}}));
}

RouteDoc TeiTokenizeDoc() {
  const std::string place = AnyOf({kInteger, schema::kNull});
  return TeiDoc("tei_tokenize", "Split texts into tokens, as in TEI",
                ListOf(ListOf(Object({{"id!", kInteger},
                                      {"text!", kText},
                                      {"special!", kFlag},
                                      {"start!", place},
                                      {"stop!", place}}))),
                TextBody({{"inputs!", AnyOf({kText, ListOf(kText)})},
                          {"add_special_tokens", kFlag}}));
}

RouteDoc TeiRootDoc() {
  return TeiDoc(
      "tei_any_task",
      "Hugging Face's inference route; the body and the model select the task",
      ListOf(schema::kAnything),
      TextBody({{"inputs", schema::kAnything},
                {"query", kText},
                {"texts", ListOf(kText)}}));
}

RouteDoc TeiInfoDoc() {
  return TeiDoc("tei_info", "Describe a text model, as in TEI",
                Object({{"model_id!", kText},
                        {"model_dtype!", kText},
                        {"model_type!", schema::MapOf(schema::kAnything)},
                        {"max_input_length!", kInteger},
                        {"max_client_batch_size!", kInteger},
                        {"version!", kText}}),
                {});
}

}  // namespace inferry
