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

// Parses `message`, and takes from it what all requests have.
template <typename WireRequest>
Request Read(grpc::ByteBuffer& bytes, const TicketPtr& ticket,
             WireRequest& message) {
  Request request{.ticket = ticket};
  request.fault = CatchExceptions([&] {
    RETURN_IF_ERROR(Parse(bytes, ticket->memory, message));
    request.model = message.model();
    for (std::string& image : *message.mutable_images()) {
      request.images.push_back(std::move(image));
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
Reply<Result> RespondingForEachPicture(Respond respond) {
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
    const auto write =
        message.outputs_as_values() ? WriteAsValues : WriteAsBytes;
    tasks.Predict(std::move(request),
                  Responding<v1::PredictResponse, NamedTensor>(
                      std::move(respond), write));
  };
}

MessageHandler ClassifyHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::ClassifyRequest message;
    Request request = Read(bytes, ticket, message);
    tasks.Classify(std::move(request), message.top_k(),
                   RespondingForEachPicture<v1::ClassifyResponse, Classes>(
                       std::move(respond)));
  };
}

MessageHandler DetectHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    v1::DetectRequest message;
    Request request = Read(bytes, ticket, message);
    DetectOptions options{.top_k = message.top_k()};
    if (message.has_min_score()) options.min_score = message.min_score();
    tasks.Detect(std::move(request), options,
                 RespondingForEachPicture<v1::DetectResponse, Detections>(
                     std::move(respond)));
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
  add("ObjectDetector", "Detect", Task::kDetect, DetectHandler(tasks));
}

}  // namespace inferry
