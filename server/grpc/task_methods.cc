// inferry.v1.Predictor and inferry.v1.ObjectDetector.

#include <utility>

#include "engine/base/status.h"
#include "inferry/v1/object_detector.pb.h"
#include "inferry/v1/predictor.pb.h"
#include "proto/convert/tensor_proto.h"
#include "server/base/text.h"
#include "server/grpc/encoding.h"
#include "server/grpc/methods.h"
#include "server/protocol/answers.h"
#include "server/servables/text_batches.h"
#include "server/tasks/tasks.h"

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

// Parses `message`, and takes from it what all requests have.
template <typename WireRequest>
Request Read(grpc::ByteBuffer& bytes, const TicketPtr& ticket,
             WireRequest& message) {
  Request request{.ticket = ticket};
  request.fault = CatchExceptions([&] {
    RETURN_IF_ERROR(Parse(bytes, ticket->memory, message));
    request.model = message.model();
    request.version = message.model_version();
    if constexpr (requires { message.images(); })
      request.images = TakeAll(*message.mutable_images());
    if constexpr (!std::is_same_v<WireRequest, v1::DetectRequest>) {
      ASSIGN_OR_RETURN(request.texts, TakeTexts(message));
    }
    if constexpr (requires { message.inputs(); }) {
      return ReadInputs(*message.mutable_inputs(), request);
    }
    return absl::OkStatus();
  });
  return request;
}

// A reply that responds with the bytes that write(results, response, bytes)
// makes.
template <typename WireResponse, typename Result, typename Write>
Reply<Result> Responding(Respond respond, Write write) {
  return [respond = std::move(respond),
          write](const absl::StatusOr<Answer<Result>>& answer) {
    grpc::ByteBuffer bytes;
    const absl::Status status = CatchExceptions([&] {
      RETURN_IF_ERROR(answer.status());
      WireResponse response;
      response.set_model(answer->model);
      response.set_model_version(answer->model_version);
      return write(answer->results, response, bytes);
    });
    if (!status.ok()) {
      WireResponse response;
      response.mutable_error()->set_code(status.raw_code());
      response.mutable_error()->set_message(ErrorText(status));
      Serialize(response, bytes).IgnoreError();  // It is small.
    }
    respond(status, bytes);
  };
}

absl::Status WriteAsValues(const std::vector<NamedTensor>& outputs,
                           v1::PredictResponse& response,
                           grpc::ByteBuffer& bytes) {
  size_t values = 0;
  for (const auto& [name, tensor] : outputs) {
    values += tensor.size();
    if (values > kMaxOutputBytes / kMaxBytesPerValue) {
      return absl::ResourceExhaustedError(
          "the outputs are too large for lists; leave `outputs_as_values` off");
    }
    *response.add_outputs() = ToProto(name, tensor, ElementForm::kValues);
  }
  return Serialize(response, bytes);
}

absl::Status WriteAsBytes(const std::vector<NamedTensor>& outputs,
                          v1::PredictResponse& response,
                          grpc::ByteBuffer& bytes) {
  Encoding encoding(response);
  for (const auto& [name, tensor] : outputs) {
    Encoding output(WithoutElements(name, tensor));
    output.Add(v1::Tensor::kDataFieldNumber, tensor);
    encoding.Add(v1::PredictResponse::kOutputsFieldNumber, std::move(output));
  }
  return encoding.WriteTo(bytes);
}

template <typename WireResponse, typename Result>
Reply<Result> RespondingForEach(Respond respond) {
  return Responding<WireResponse, Result>(
      std::move(respond),
      [](const auto& results, WireResponse& response, grpc::ByteBuffer& bytes) {
        for (const Result& result : results)
          *response.add_results() = ToProto(result);
        return Serialize(response, bytes);
      });
}

MessageHandler PredictHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::PredictRequest message;
    Request request = Read(bytes, ticket, message);
    PredictQuery query;
    if (!request.images.empty())
      query.placements = std::make_shared<std::vector<Geometry>>();
    const auto write = [placements = query.placements,
                        as_values = message.outputs_as_values()](
                           const std::vector<NamedTensor>& outputs,
                           v1::PredictResponse& response,
                           grpc::ByteBuffer& reply) {
      for (size_t i = 0; placements != nullptr && i < placements->size(); ++i)
        *response.add_placements() = ToProto((*placements)[i]);
      return (as_values ? WriteAsValues : WriteAsBytes)(outputs, response,
                                                        reply);
    };
    tasks.Predict(std::move(request), std::move(query),
                  Responding<v1::PredictResponse, NamedTensor>(
                      std::move(respond), write));
  };
}

MessageHandler ClassifyHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::ClassifyRequest message;
    Request request = Read(bytes, ticket, message);
    if (request.texts) {
      return tasks.ClassifyTexts(
          std::move(request), {message.top_k()},
          RespondingForEach<v1::ClassifyResponse, TextClasses>(
              std::move(respond)));
    }
    tasks.Classify(
        std::move(request), message.top_k(),
        RespondingForEach<v1::ClassifyResponse, Classes>(std::move(respond)));
  };
}

MessageHandler DetectHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::DetectRequest message;
    Request request = Read(bytes, ticket, message);
    DetectOptions options{.top_k = message.top_k()};
    if (message.has_min_score()) options.min_score = message.min_score();
    tasks.Detect(
        std::move(request), options,
        RespondingForEach<v1::DetectResponse, Detections>(std::move(respond)));
  };
}

MessageHandler EmbedHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::EmbedRequest message;
    Request request = Read(bytes, ticket, message);
    EmbedOptions options = {.dimensions = message.dimensions()};
    if (message.has_normalize()) options.normalize = message.normalize();
    tasks.Embed(
        std::move(request), options,
        RespondingForEach<v1::EmbedResponse, Embedding>(std::move(respond)));
  };
}

MessageHandler RerankHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::RerankRequest message;
    Request request = Read(bytes, ticket, message);
    const auto write = [top_k = message.top_k()](
                           const std::vector<TextScore>& scores,
                           v1::RerankResponse& response,
                           grpc::ByteBuffer& reply) {
      WriteRanking(scores, top_k, response);
      return Serialize(response, reply);
    };
    tasks.Rerank(
        std::move(request), {},
        Responding<v1::RerankResponse, TextScore>(std::move(respond), write));
  };
}

}  // namespace

void AddTaskMethods(const Tasks& tasks, GrpcMethods& methods) {
  const auto add = [&](const char* service, const char* name, Task task,
                       const MessageHandler& handler) {
    methods[absl::StrCat("/inferry.v1.", service, "/", name)] = {
        .handler = handler, .task = task};
    methods[absl::StrCat("/inferry.v1.", service, "/Stream", name)] = {
        .handler = handler, .kind = GrpcMethod::kStream};
  };
  add("Predictor", "Predict", Task::kPredict, PredictHandler(tasks));
  add("Predictor", "Classify", Task::kClassify, ClassifyHandler(tasks));
  add("Predictor", "Embed", Task::kEmbed, EmbedHandler(tasks));
  add("Predictor", "Rerank", Task::kRerank, RerankHandler(tasks));
  add("ObjectDetector", "Detect", Task::kDetect, DetectHandler(tasks));
}

}  // namespace inferry
