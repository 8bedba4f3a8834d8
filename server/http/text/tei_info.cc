#include "server/http/text/tei_info.h"

#include <string>

#include "engine/base/status.h"
#include "inference/grpc_service.pb.h"
#include "server/base/json_writer.h"
#include "server/http/text/text_call.h"
#include "server/servables/network/loaded_network.h"

namespace inferry {
namespace {

const char* DtypeOf(Precision precision) {
  if (precision == Precision::kF16) return "float16";
  return precision == Precision::kBF16 ? "bfloat16" : "float32";
}

void WriteModelType(const TextModel& text, JsonWriter& json) {
  if (text.CanEmbed().ok()) {
    const TokenPooling pooling = text.spec()->pooling.front();
    json.Key("embedding").BeginObject().Key("pooling");
    json.String(pooling == TokenPooling::kLast
                    ? "last_token"
                    : kTokenPoolingNames[static_cast<int>(pooling)])
        .EndObject();
    return;
  }
  const std::vector<std::string>& labels = text.labels();
  json.Key(text.CanRerank().ok() ? "reranker" : "classifier")
      .BeginObject()
      .Key("id2label")
      .BeginObject();
  for (size_t id = 0; id < labels.size(); ++id)
    json.Key(absl::StrCat(id)).String(labels[id]);
  json.EndObject().Key("label2id").BeginObject();
  for (size_t id = 0; id < labels.size(); ++id) json.Key(labels[id]).Value(id);
  json.EndObject().EndObject();
}

}  // namespace

HttpReply TeiInfo(const Tasks& tasks, const Control& control,
                  const HttpRequest& request) {
  const std::string name = ModelInQuery(request).value_or("");
  return ObjectReply([&](JsonWriter& json) {
    ASSIGN_OR_RETURN(const ModelPtr model,
                     tasks.FindTextModel(Task::kTokenize, name));
    RETURN_IF_ERROR(model->Offers(Task::kTokenize));
    const TextModel& text = model->network()->text();
    json.Key("model_id")
        .String(model->name())
        .Key("served_model_name")
        .String(model->name());
    json.Key("model_sha").Null();
    json.Key("model_dtype")
        .String(DtypeOf(model->network()->network().precision()));
    WriteModelType(text, json.Key("model_type").BeginObject());
    json.EndObject().Key("max_input_length").Value(text.spec()->max_tokens);
    json.Key("max_client_batch_size")
        .Value(kMaxTexts)
        .Key("auto_truncate")
        .Value(true);
    json.Key("version").String(control.ServerMetadata().version());
    return absl::OkStatus();
  });
}

}  // namespace inferry
