#include "clients/cpp/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "inferry/v1/models.grpc.pb.h"
#include "inferry/v1/object_detector.grpc.pb.h"
#include "inferry/v1/predictor.grpc.pb.h"

namespace inferry {

class Client::Connection {
 public:
  Connection(std::string address, Timeout timeout)
      : address_(std::move(address)), timeout_(timeout) {
    grpc::ChannelArguments arguments;
    // gRPC's own limit of 4 MiB is less than many a model's output.
    arguments.SetMaxReceiveMessageSize(-1);
    channel_ = grpc::CreateCustomChannel(
        address_, grpc::InsecureChannelCredentials(), arguments);
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Request& request) const {
    Stub stub(channel_);
    grpc::ClientContext context;
    if (timeout_) {
      using Clock = std::chrono::system_clock;
      context.set_deadline(Clock::now() +
                           std::chrono::ceil<Clock::duration>(*timeout_));
    }
    Response response;
    const grpc::Status status = (stub.*method)(&context, request, &response);
    if (status.ok()) return response;
    if (status.error_code() == grpc::StatusCode::UNAVAILABLE) {
      return absl::UnavailableError(
          absl::StrCat("is inferry-server running with its gRPC port at ",
                       address_, "? ", status.error_message()));
    }
    // Abseil numbers its codes as gRPC does.
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()),
                        status.error_message());
  }

 private:
  std::string address_;
  Timeout timeout_;
  std::shared_ptr<grpc::Channel> channel_;
};

Client::Client(const std::string& address, Timeout timeout)
    : connection_(std::make_unique<Connection>(address, timeout)) {}

Client::~Client() = default;

absl::StatusOr<v1::PredictResponse> Client::Predict(
    const v1::PredictRequest& request) const {
  return connection_->Call(&v1::Predictor::Stub::Predict, request);
}

absl::StatusOr<v1::ClassifyResponse> Client::Classify(
    const v1::ClassifyRequest& request) const {
  return connection_->Call(&v1::Predictor::Stub::Classify, request);
}

absl::StatusOr<v1::DetectResponse> Client::Detect(
    const v1::DetectRequest& request) const {
  return connection_->Call(&v1::ObjectDetector::Stub::Detect, request);
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels() const {
  return connection_->Call(&v1::Models::Stub::List, v1::ListModelsRequest());
}

absl::StatusOr<v1::ModelInfo> Client::DescribeModel(
    const std::string& model) const {
  v1::DescribeModelRequest request;
  request.set_model(model);
  return connection_->Call(&v1::Models::Stub::Describe, request);
}

absl::StatusOr<v1::ModelInfo> Client::LoadModel(
    const std::string& model) const {
  v1::LoadModelRequest request;
  request.set_model(model);
  return connection_->Call(&v1::Models::Stub::Load, request);
}

absl::Status Client::UnloadModel(const std::string& model) const {
  v1::UnloadModelRequest request;
  request.set_model(model);
  return connection_->Call(&v1::Models::Stub::Unload, request).status();
}

}  // namespace inferry
