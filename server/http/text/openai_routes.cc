// OpenAI's embeddings and its list of models.

#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "server/http/text/text_call.h"
#include "server/http/text/text_routes.h"
#include "server/http/when_loaded.h"

namespace inferry {
namespace {

void AsOpenAiError(HttpReply& reply) {
  const char* type =
      reply.status >= 500 ? "server_error" : "invalid_request_error";
  if (reply.status == 429) type = "rate_limit_error";
  JsonWriter json;
  json.BeginObject()
      .Key("error")
      .BeginObject()
      .Key("message")
      .String(reply.error)
      .Key("type")
      .String(type);
  json.Key("param").Null().Key("code");
  if (reply.status == 401 || reply.status == 404) {
    json.String(reply.status == 401 ? "invalid_api_key" : "model_not_found");
  } else {
    json.Null();
  }
  reply.body = json.EndObject().EndObject().Take();
}

void WriteEmbeddings(const Answer<Embedding>& answer, bool in_base64,
                     JsonWriter& json) {
  json.BeginObject().Key("object").String("list").Key("data").BeginArray();
  for (size_t i = 0; i < answer.results.size(); ++i) {
    const std::vector<float>& values = answer.results[i].values;
    json.BeginObject()
        .Key("object")
        .String("embedding")
        .Key("index")
        .Value(i)
        .Key("embedding");
    if (in_base64) {
      json.String(
          absl::Base64Escape({reinterpret_cast<const char*>(values.data()),
                              values.size() * sizeof(float)}));
    } else {
      json.Values(values);
    }
    json.EndObject();
  }
  const int64_t tokens = CountTokens(answer.results);
  json.EndArray().Key("model").String(answer.model).Key("usage").BeginObject();
  json.Key("prompt_tokens")
      .Value(tokens)
      .Key("total_tokens")
      .Value(tokens)
      .EndObject()
      .EndObject();
}

void Embed(TextCall& call, const HttpRespond& respond) {
  // Other providers' additions, which would change the answer.
  call.RefuseKeys(
      {"input_type", "task", "output_dimension", "truncate_prompt_tokens"});
  for (const char* key : {"normalize", "normalized", "add_special_tokens"})
    call.RefuseUnless(key, "true");
  for (const char* key : {"embedding_type", "output_dtype"})
    call.RefuseUnless(key, "float");
  call.RefuseUnless("late_chunking", "false");
  TextBatch batch = call.BatchOf(call.TextsOrTokens(call["input"]), "input");
  const std::string format = call.String("encoding_format").value_or("float");
  if (format != "float" && format != "base64")
    call.Fail(Invalid("`encoding_format` must be float or base64"));
  const EmbedOptions options = {.normalize = true,
                                .dimensions = call.Count("dimensions", 1)};
  const auto write = [in_base64 = format == "base64"](
                         const Answer<Embedding>& answer, JsonWriter& json) {
    WriteEmbeddings(answer, in_base64, json);
  };
  call.tasks().Embed(call.Finish(Task::kEmbed, std::move(batch)), options,
                     RespondingInJson<Embedding>(respond, write));
}

// Clients need a time of making, which a model's files do not have.
void WriteModel(const std::string& name, JsonWriter& json) {
  json.Key("id")
      .String(name)
      .Key("object")
      .String("model")
      .Key("created")
      .Value(0)
      .Key("owned_by")
      .String("inferry");
}

HttpReply ListModels(const Tasks& tasks) {
  return ObjectReply([&](JsonWriter& json) {
    ASSIGN_OR_RETURN(const std::set<std::string> names, tasks.ListNames());
    json.Key("object").String("list").Key("data").BeginArray();
    for (const std::string& name : names) {
      WriteModel(name, json.BeginObject());
      json.EndObject();
    }
    json.EndArray();
    return absl::OkStatus();
  });
}

HttpReply DescribeModel(const Tasks& tasks, const std::string& name) {
  return ObjectReply([&](JsonWriter& json) {
    ASSIGN_OR_RETURN(const ModelPtr model,
                     tasks.FindTextModel(Task::kEmbed, name));
    WriteModel(model->name(), json);
    return absl::OkStatus();
  });
}

using schema::AnyOf;
using schema::kInteger;
using schema::kText;
using schema::ListOf;
using schema::Object;

RouteDoc EmbeddingsDoc(const char* id) {
  return {id, "Embed texts, as in OpenAI's API",
          Object({{"object!", kText},
                  {"data!",
                   ListOf(Object({{"object!", kText},
                                  {"index!", kInteger},
                                  {"embedding!",
                                   AnyOf({ListOf(schema::kNumber), kText})}}))},
                  {"model!", kText},
                  {"usage!", Object({{"prompt_tokens!", kInteger},
                                     {"total_tokens!", kInteger}})}}),
          TextBody({{"input!", AnyOf({kText, ListOf(kText), ListOf(kInteger),
                                      ListOf(ListOf(kInteger))})},
                    {"encoding_format", kText},
                    {"dimensions", kInteger}})};
}

}  // namespace

HttpRoutes OpenAiRoutes(const Tasks& tasks) {
  const std::string model = Object({{"id!", kText},
                                    {"object!", kText},
                                    {"created!", kInteger},
                                    {"owned_by!", kText}});
  HttpRoutes routes = {
      TextRoute(tasks, "/v1/embeddings", Task::kEmbed, Embed, AsOpenAiError)
          .With(EmbeddingsDoc("openai_embeddings")),
      TextRoute(tasks, "/embeddings", Task::kEmbed, Embed, AsOpenAiError)
          .With(EmbeddingsDoc("openai_embeddings_without_v1")),
      {.method = "GET",
       .pattern = "/v1/models",
       .handler =
           Replying([&tasks](const HttpRequest&) { return ListModels(tasks); }),
       .reshape_error = AsOpenAiError,
       .doc = {"openai_models", "List the models, as in OpenAI's API",
               Object({{"object!", kText}, {"data!", ListOf(model)}})}},
      {.method = "GET",
       .pattern = "/v1/models/+",
       .handler =
           WhenLoaded(tasks, Replying([&tasks](const HttpRequest& request) {
                        return DescribeModel(tasks, request.name);
                      })),
       .reshape_error = AsOpenAiError,
       .doc = {"openai_model", "Describe a model, as in OpenAI's API", model}}};
  for (HttpRoute& route : routes) {
    route.doc.error = Object(
        {{"error!", Object({{"message!", kText},
                            {"type!", kText},
                            {"code!", AnyOf({kText, schema::kNull})}})}});
  }
  return routes;
}

}  // namespace inferry
