#include "clients/cpp/client.h"

#include <grpcpp/client_context.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "clients/cpp/credentials.h"
#include "clients/cpp/retries.h"
#include "clients/cpp/routes.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "inferry/v1/models.grpc.pb.h"
#include "inferry/v1/object_detector.grpc.pb.h"
#include "inferry/v1/predictor.grpc.pb.h"

namespace inferry {

namespace {

using Clock = std::chrono::system_clock;

// As for a file. A far longer one would be past gRPC's limit on metadata.
constexpr size_t kLongestModelName = 255;

// The likely cause, from what gRPC says of a connection that failed.
std::string WhyUnavailable(const Endpoint& server, const std::string& at,
                           const std::string& detail) {
  const auto says = [&](absl::string_view text) {
    return absl::StrContains(absl::AsciiStrToLower(detail), text);
  };
  if (says("verify failed")) {
    return absl::StrCat(
        "the certificate of ", at, " has expired or is not signed by ",
        server.ca_file.empty() ? "an authority that this system trusts"
                               : server.ca_file,
        ".");
  }
  if (says("peer name")) {
    return absl::StrCat("the certificate of ", at, " is for another host.");
  }
  if (says("wrong version number")) {
    return absl::StrCat(at, " does not use TLS.");
  }
  std::string question =
      absl::StrCat("is inferry-server running with its gRPC port at ", at, "?");
  if (!says("failed to connect to all") || says("refused")) return question;
  if (!server.UsesTls()) return question + " Does it need TLS?";
  return question + (server.cert_file.empty()
                         ? " Does it use TLS, and need a client certificate?"
                         : " Does it use TLS, and trust this certificate?");
}

Clock::time_point DeadlineAfter(Client::Timeout timeout) {
  // The clock would overflow.
  const bool is_finite = timeout && *timeout < std::chrono::years(100);
  if (!is_finite) return Clock::time_point::max();
  return Clock::now() + std::chrono::ceil<Clock::duration>(
                            std::max(*timeout, Retries::Seconds::zero()));
}

std::optional<Retries::Seconds> RetryHint(const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find("grpc-retry-pushback-ms");
  uint32_t milliseconds = 0;
  if (found == trailers.end() ||
      !absl::SimpleAtoi({found->second.data(), found->second.size()},
                        &milliseconds)) {
    return std::nullopt;
  }
  return std::chrono::milliseconds(milliseconds);
}

template <typename Request>
absl::StatusOr<Request> RequestForFile(const std::string& model,
                                       const std::string& path) {
  // No protobuf message is longer.
  auto bytes = ReadFile(path, std::numeric_limits<int32_t>::max());
  // The NotFound of a missing file is not that of a missing model.
  if (!bytes.ok()) return Invalid(bytes.status().message());
  Request request;
  request.set_model(model);
  request.add_images(*std::move(bytes));
  return request;
}

template <typename Request>
Request RequestForText(const std::string& model, const std::string& text) {
  Request request;
  request.set_model(model);
  request.add_texts(text);
  return request;
}

}  // namespace

class Client::Connection {
 public:
  Connection(Endpoint server, int retries)
      : server_(std::move(server)), retries_(retries) {
    if (const absl::Status status = Open(); !status.ok())
      status_ = absl::FailedPreconditionError(status.message());
  }

  // For a call that would leave replicas with different models.
  absl::Status CheckIsOneServer() const {
    if (!routes_ || routes_->size() == 1) return absl::OkStatus();
    return Invalid("loading and unloading act on one server, but ",
                   server_.address, " lists several");
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Request& request, Timeout timeout,
      const std::string& version = "") const {
    Response response;
    const std::string* model = nullptr;
    if constexpr (requires { request.model_version(); }) {
      if (!version.empty() && request.model_version().empty()) {
        Request versioned = request;
        versioned.set_model_version(version);
        return Call(method, versioned, timeout);
      }
      if (!std::is_same_v<Request, v1::DescribeModelRequest>)
        model = &request.model();
    }
    const auto attempt = [&](const ServerRoute& route,
                             grpc::ClientContext& context) {
      Stub stub(route.channel);
      return (stub.*method)(&context, request, &response);
    };
    RETURN_IF_ERROR(Repeat(attempt, model, DeadlineAfter(timeout)));
    return response;
  }

 private:
  using Attempt =
      std::function<grpc::Status(const ServerRoute&, grpc::ClientContext&)>;

  absl::Status Open() {
    const std::vector<std::string> addresses = SplitAddresses(server_.address);
    if (addresses.empty())
      return Invalid("the address is HOST:PORT, or several with commas");
    ASSIGN_OR_RETURN(const Credentials own, ReadCredentials(server_));
    if (!own.token.empty()) authorization_ = "Bearer " + own.token;
    routes_.emplace(addresses,
                    server_.UsesTls()
                        ? grpc::SslCredentials({.pem_root_certs = own.ca_pem,
                                                .pem_private_key = own.key_pem,
                                                .pem_cert_chain = own.cert_pem})
                        : grpc::InsecureChannelCredentials());
    return absl::OkStatus();
  }

  // `model` is null unless the call is an inference.
  absl::Status Repeat(const Attempt& attempt, const std::string* model,
                      Clock::time_point deadline) const {
    RETURN_IF_ERROR(status_);
    Retries retries(retries_);
    for (const ServerRoute* route = nullptr;;) {
      route = &routes_->Pick(deadline, /*failed=*/route);
      grpc::ClientContext context;
      context.set_deadline(deadline);
      // Not call credentials, which refuse a plain connection to a local proxy.
      if (!authorization_.empty())
        context.AddMetadata("authorization", authorization_);
      // With this, a busy server can refuse the call before it reads it.
      if (model != nullptr && model->size() <= kLongestModelName)
        context.AddMetadata("inferry-model-bin", *model);

      const grpc::Status status = attempt(*route, context);
      if (status.ok()) return absl::OkStatus();
      // Abseil numbers its codes as gRPC does.
      const auto code = static_cast<absl::StatusCode>(status.error_code());
      if (const auto pause = retries.PauseAfter(code, RetryHint(context),
                                                deadline - Clock::now())) {
        std::this_thread::sleep_for(*pause);
        continue;
      }
      const std::string detail = status.error_message();
      if (code != absl::StatusCode::kUnavailable) return {code, detail};
      return absl::UnavailableError(absl::StrCat(
          WhyUnavailable(server_, route->address, detail), " ", detail));
    }
  }

  Endpoint server_;
  int retries_;
  absl::Status status_;
  std::string authorization_;
  std::optional<Routes> routes_;  // Set if `status_` is OK.
};

Client::Client(const Endpoint& server, Timeout timeout, int retries)
    : connection_(std::make_shared<Connection>(server, retries)),
      timeout_(timeout) {}

Client Client::WithTimeout(Timeout timeout) const {
  Client copy = *this;
  copy.timeout_ = timeout;
  return copy;
}

Client Client::WithModelVersion(std::string version) const {
  Client copy = *this;
  copy.model_version_ = std::move(version);
  return copy;
}

absl::StatusOr<v1::DetectionList> Client::DetectFile(
    const std::string& model, const std::string& path) const {
  ASSIGN_OR_RETURN(const auto request,
                   RequestForFile<v1::DetectRequest>(model, path));
  return OnlyResult(Detect(request));
}

absl::StatusOr<v1::ClassificationList> Client::ClassifyFile(
    const std::string& model, const std::string& path) const {
  ASSIGN_OR_RETURN(const auto request,
                   RequestForFile<v1::ClassifyRequest>(model, path));
  return OnlyResult(Classify(request));
}

absl::StatusOr<v1::PredictResponse> Client::Predict(
    const v1::PredictRequest& request) const {
  return connection_->Call(&v1::Predictor::Stub::Predict, request, timeout_,
                           model_version_);
}

absl::StatusOr<v1::ClassifyResponse> Client::Classify(
    const v1::ClassifyRequest& request) const {
  return connection_->Call(&v1::Predictor::Stub::Classify, request, timeout_,
                           model_version_);
}

absl::StatusOr<v1::DetectResponse> Client::Detect(
    const v1::DetectRequest& request) const {
  return connection_->Call(&v1::ObjectDetector::Stub::Detect, request, timeout_,
                           model_version_);
}

absl::StatusOr<v1::EmbedResponse> Client::Embed(
    const v1::EmbedRequest& request) const {
  return connection_->Call(&v1::Predictor::Stub::Embed, request, timeout_,
                           model_version_);
}

absl::StatusOr<v1::RerankResponse> Client::Rerank(
    const v1::RerankRequest& request) const {
  return connection_->Call(&v1::Predictor::Stub::Rerank, request, timeout_,
                           model_version_);
}

absl::StatusOr<v1::Embedding> Client::EmbedText(const std::string& model,
                                                const std::string& text) const {
  return OnlyResult(Embed(RequestForText<v1::EmbedRequest>(model, text)));
}

absl::StatusOr<v1::ClassificationList> Client::ClassifyText(
    const std::string& model, const std::string& text) const {
  return OnlyResult(Classify(RequestForText<v1::ClassifyRequest>(model, text)));
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels() const {
  return connection_->Call(&v1::Models::Stub::List, v1::ListModelsRequest(),
                           timeout_);
}

absl::StatusOr<v1::ModelInfo> Client::DescribeModel(
    const std::string& model) const {
  v1::DescribeModelRequest request;
  request.set_model(model);
  return connection_->Call(&v1::Models::Stub::Describe, request, timeout_,
                           model_version_);
}

absl::StatusOr<v1::ModelInfo> Client::LoadModel(
    const std::string& model) const {
  RETURN_IF_ERROR(connection_->CheckIsOneServer());
  v1::LoadModelRequest request;
  request.set_model(model);
  return connection_->Call(&v1::Models::Stub::Load, request, timeout_);
}

absl::Status Client::UnloadModel(const std::string& model) const {
  RETURN_IF_ERROR(connection_->CheckIsOneServer());
  v1::UnloadModelRequest request;
  request.set_model(model);
  return connection_->Call(&v1::Models::Stub::Unload, request, timeout_)
      .status();
}

}  // namespace inferry
