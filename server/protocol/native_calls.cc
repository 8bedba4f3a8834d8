#include "server/protocol/native_calls.h"

#include <utility>

#include "engine/base/status.h"
#include "proto/convert/tensor_proto.h"
#include "server/protocol/answers.h"
#include "server/servables/text_batches.h"

namespace inferry {
namespace {

using google::protobuf::RepeatedPtrField;

// What a value may take in a list on the wire.
constexpr size_t kMaxBytesPerValue = 10;

absl::Status ReadInputs(RepeatedPtrField<v1::Tensor>& inputs,
                        Request& request) {
  for (v1::Tensor& input : inputs) {
    ASSIGN_OR_RETURN(Tensor tensor, TakeFromProto(input));
    request.inputs.push_back({input.name(), std::move(tensor)});
  }
  return absl::OkStatus();
}

std::vector<std::string> TakeAll(RepeatedPtrField<std::string>& strings) {
  return {std::make_move_iterator(strings.begin()),
          std::make_move_iterator(strings.end())};
}

// Nothing for a request of pictures or tensors.
template <typename WireRequest>
absl::StatusOr<std::optional<TextBatch>> TakeTexts(WireRequest& message) {
  TextBatch batch;
  if constexpr (requires { message.documents(); }) {
    if (message.top_k() < 0)
      return Invalid("`top_k` must be 0 or more, not ", message.top_k());
    ASSIGN_OR_RETURN(batch,
                     BatchOfTexts(TakeAll(*message.mutable_documents())));
    batch.query = std::move(*message.mutable_query());
    batch.field = "documents";
  } else if constexpr (requires { message.text_pairs(); }) {
    if (message.texts().empty() && message.text_pairs().empty())
      return std::nullopt;
    ASSIGN_OR_RETURN(batch,
                     BatchOfTexts(TakeAll(*message.mutable_texts()),
                                  TakeAll(*message.mutable_text_pairs())));
  } else {
    if (message.texts().empty() && !message.images().empty()) {
      if (message.has_prompt_name())
        return Invalid("`prompt_name` is only for texts");
      return std::nullopt;
    }
    ASSIGN_OR_RETURN(batch, BatchOfTexts(TakeAll(*message.mutable_texts())));
    if (message.has_prompt_name()) batch.prompt_name = message.prompt_name();
  }
  if constexpr (requires { message.refuse_long_texts(); })
    batch.refuses_long_texts = message.refuse_long_texts();
  return batch;
}

// What all requests have.
template <typename WireRequest>
Request Take(const NativeCall& call, WireRequest& message) {
  Request request{.model = message.model(),
                  .version = message.model_version(),
                  .ticket = call.ticket};
  request.fault = CatchExceptions([&] {
    RETURN_IF_ERROR(call.fault);
    if constexpr (!std::is_same_v<WireRequest, v1::DetectRequest>) {
      ASSIGN_OR_RETURN(request.texts, TakeTexts(message));
    }
    if constexpr (requires { message.images(); })
      request.images = TakeAll(*message.mutable_images());
    if constexpr (requires { message.inputs(); }) {
      return ReadInputs(*message.mutable_inputs(), request);
    }
    return absl::OkStatus();
  });
  return request;
}

// Replies with what write(results, answer) makes.
template <typename Result, typename Response, typename Write>
Reply<Result> Replying(NativeReply<Response> reply, Write write) {
  return
      [reply = std::move(reply), write](absl::StatusOr<Answer<Result>> made) {
        reply(CatchExceptions([&]() -> absl::StatusOr<NativeAnswer<Response>> {
          RETURN_IF_ERROR(made.status());
          NativeAnswer<Response> answer;
          answer.message.set_model(made->model);
          answer.message.set_model_version(made->model_version);
          RETURN_IF_ERROR(write(made->results, answer));
          return answer;
        }));
      };
}

template <typename Result, typename Response>
Reply<Result> ReplyingForEach(NativeReply<Response> reply) {
  return Replying<Result>(std::move(reply),
                          [](const auto& results, auto& answer) {
                            for (const Result& result : results)
                              *answer.message.add_results() = ToProto(result);
                            return absl::OkStatus();
                          });
}

absl::Status WriteAsValues(const std::vector<NamedTensor>& outputs,
                           v1::PredictResponse& response) {
  size_t values = 0;
  for (const auto& [name, tensor] : outputs) {
    values += tensor.size();
    if (values > kMaxOutputBytes / kMaxBytesPerValue) {
      return absl::ResourceExhaustedError(
          "the outputs are too large for lists; leave `outputs_as_values` off");
    }
    *response.add_outputs() = ToProto(name, tensor, ElementForm::kValues);
  }
  return absl::OkStatus();
}

}  // namespace

void StartNative(const NativeCall& call, v1::PredictRequest& message,
                 NativeReply<v1::PredictResponse> reply) {
  Request request = Take(call, message);
  PredictQuery query;
  if (!request.images.empty())
    query.placements = std::make_shared<std::vector<Geometry>>();
  const auto write = [placements = query.placements,
                      as_values = message.outputs_as_values()](
                         std::vector<NamedTensor>& outputs,
                         NativeAnswer<v1::PredictResponse>& answer) {
    for (size_t i = 0; placements != nullptr && i < placements->size(); ++i)
      *answer.message.add_placements() = ToProto((*placements)[i]);
    if (as_values) return WriteAsValues(outputs, answer.message);
    answer.raw_outputs = std::move(outputs);
    return absl::OkStatus();
  };
  call.tasks.Predict(std::move(request), std::move(query),
                     Replying<NamedTensor>(std::move(reply), write));
}

void StartNative(const NativeCall& call, v1::ClassifyRequest& message,
                 NativeReply<v1::ClassifyResponse> reply) {
  Request request = Take(call, message);
  if (request.texts) {
    return call.tasks.ClassifyTexts(
        std::move(request), {message.top_k()},
        ReplyingForEach<TextClasses>(std::move(reply)));
  }
  call.tasks.Classify(std::move(request), message.top_k(),
                      ReplyingForEach<Classes>(std::move(reply)));
}

void StartNative(const NativeCall& call, v1::DetectRequest& message,
                 NativeReply<v1::DetectResponse> reply) {
  DetectOptions options{.top_k = message.top_k()};
  if (message.has_min_score()) options.min_score = message.min_score();
  call.tasks.Detect(Take(call, message), options,
                    ReplyingForEach<Detections>(std::move(reply)));
}

void StartNative(const NativeCall& call, v1::EmbedRequest& message,
                 NativeReply<v1::EmbedResponse> reply) {
  EmbedOptions options = {.dimensions = message.dimensions()};
  if (message.has_normalize()) options.normalize = message.normalize();
  call.tasks.Embed(Take(call, message), options,
                   ReplyingForEach<Embedding>(std::move(reply)));
}

void StartNative(const NativeCall& call, v1::RerankRequest& message,
                 NativeReply<v1::RerankResponse> reply) {
  const auto write = [top_k = message.top_k()](const auto& scores,
                                               auto& answer) {
    WriteRanking(scores, top_k, answer.message);
    return absl::OkStatus();
  };
  call.tasks.Rerank(Take(call, message), {},
                    Replying<TextScore>(std::move(reply), write));
}

}  // namespace inferry
