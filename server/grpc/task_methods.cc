// inferry.v1.Predictor and inferry.v1.ObjectDetector.

#include <utility>

#include "engine/base/status.h"
#include "proto/convert/tensor_proto.h"
#include "server/base/text.h"
#include "server/grpc/encoding.h"
#include "server/grpc/methods.h"
#include "server/protocol/native_calls.h"

namespace inferry {
namespace {

absl::Status Encode(const google::protobuf::Message& message,
                    const std::vector<NamedTensor>& raw_outputs,
                    grpc::ByteBuffer& bytes) {
  if (raw_outputs.empty()) return Serialize(message, bytes);
  Encoding encoding(message);
  for (const auto& [name, tensor] : raw_outputs) {
    Encoding output(WithoutElements(name, tensor));
    output.Add(v1::Tensor::kDataFieldNumber, tensor);
    encoding.Add(v1::PredictResponse::kOutputsFieldNumber, std::move(output));
  }
  return encoding.WriteTo(bytes);
}

template <typename Response>
NativeReply<Response> Responding(Respond respond) {
  return [respond = std::move(respond)](
             const absl::StatusOr<NativeAnswer<Response>>& answer) {
    grpc::ByteBuffer bytes;
    const absl::Status status = CatchExceptions([&] {
      RETURN_IF_ERROR(answer.status());
      return Encode(answer->message, answer->raw_outputs, bytes);
    });
    if (!status.ok()) {
      Response response;
      response.mutable_error()->set_code(status.raw_code());
      response.mutable_error()->set_message(ErrorText(status));
      Serialize(response, bytes).IgnoreError();  // It is small.
    }
    respond(status, bytes);
  };
}

template <typename WireRequest, typename Response>
MessageHandler NativeHandler(const Tasks& tasks) {
  return [&tasks](grpc::ByteBuffer& bytes, const TicketPtr& ticket,
                  Respond respond) {
    WireRequest message;
    const absl::Status parsed =
        CatchExceptions([&] { return Parse(bytes, ticket->memory, message); });
    if (!parsed.ok()) message.Clear();
    StartNative({tasks, ticket, parsed}, message,
                Responding<Response>(std::move(respond)));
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
  add("Predictor", "Predict", Task::kPredict,
      NativeHandler<v1::PredictRequest, v1::PredictResponse>(tasks));
  add("Predictor", "Classify", Task::kClassify,
      NativeHandler<v1::ClassifyRequest, v1::ClassifyResponse>(tasks));
  add("Predictor", "Embed", Task::kEmbed,
      NativeHandler<v1::EmbedRequest, v1::EmbedResponse>(tasks));
  add("Predictor", "Rerank", Task::kRerank,
      NativeHandler<v1::RerankRequest, v1::RerankResponse>(tasks));
  add("ObjectDetector", "Detect", Task::kDetect,
      NativeHandler<v1::DetectRequest, v1::DetectResponse>(tasks));
}

}  // namespace inferry
