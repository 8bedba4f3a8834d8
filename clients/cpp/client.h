// A blocking C++ client of inferry-server. proto/inferry/v1 describes the
// requests and responses, and docs/clients.md is the manual.

#ifndef CLIENTS_CPP_CLIENT_H_
#define CLIENTS_CPP_CLIENT_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "clients/cpp/endpoint.h"
#include "inferry/v1/models.pb.h"
#include "inferry/v1/object_detector.pb.h"
#include "inferry/v1/predictor.pb.h"

namespace inferry {

// Thread-safe: calls from several threads overlap, and copies share their
// connections. An error has the gRPC status code of the call's last attempt;
// Unavailable also names the address.
class Client {
 public:
  using Timeout = std::optional<std::chrono::duration<double>>;

  static constexpr int kDefaultRetries = 3;

  // The first call connects. A call that outlasts `timeout`, retries included,
  // gives DeadlineExceeded. One whose server is out of reach, or is busy and
  // says when to come back, is repeated up to `retries` times. If `server` has
  // no address, or an unusable file or token, every call gives
  // FailedPrecondition.
  explicit Client(const Endpoint& server, Timeout timeout = std::nullopt,
                  int retries = kDefaultRetries);
  // Without TLS or a token. `address` is as an Endpoint's.
  explicit Client(const std::string& address, Timeout timeout = std::nullopt,
                  int retries = kDefaultRetries)
      : Client(Endpoint{.address = address}, timeout, retries) {}
  // Also in place of moves, so that no client is left without connections.
  Client(const Client&) = default;
  Client& operator=(const Client&) = default;

  // A cheap copy, for calls with another timeout.
  Client WithTimeout(Timeout timeout) const;
  // A cheap copy that asks for this version of each model, in inferences whose
  // request names none and in DescribeModel. Empty is the highest that is
  // ready.
  Client WithModelVersion(std::string version) const;

  // For one picture file, with the model's own settings. A file that
  // cannot be read gives InvalidArgument.
  absl::StatusOr<v1::DetectionList> DetectFile(const std::string& model,
                                               const std::string& path) const;
  absl::StatusOr<v1::ClassificationList> ClassifyFile(
      const std::string& model, const std::string& path) const;

  // For one text, with the model's own settings.
  absl::StatusOr<v1::Embedding> EmbedText(const std::string& model,
                                          const std::string& text) const;
  absl::StatusOr<v1::ClassificationList> ClassifyText(
      const std::string& model, const std::string& text) const;

  absl::StatusOr<v1::PredictResponse> Predict(
      const v1::PredictRequest& request) const;
  absl::StatusOr<v1::ClassifyResponse> Classify(
      const v1::ClassifyRequest& request) const;
  absl::StatusOr<v1::DetectResponse> Detect(
      const v1::DetectRequest& request) const;
  absl::StatusOr<v1::EmbedResponse> Embed(
      const v1::EmbedRequest& request) const;
  absl::StatusOr<v1::RerankResponse> Rerank(
      const v1::RerankRequest& request) const;

  absl::StatusOr<v1::ListModelsResponse> ListModels() const;
  absl::StatusOr<v1::ModelInfo> DescribeModel(const std::string& model) const;
  // These act on one server, so they refuse a list of addresses.
  absl::StatusOr<v1::ModelInfo> LoadModel(const std::string& model) const;
  absl::Status UnloadModel(const std::string& model) const;

 private:
  class Connection;

  std::shared_ptr<const Connection> connection_;
  Timeout timeout_;
  std::string model_version_;
};

// The answer in the response to a request with one picture or text.
template <typename Response>
auto OnlyResult(const absl::StatusOr<Response>& response)
    -> absl::StatusOr<std::decay_t<decltype(response->results(0))>> {
  if (!response.ok()) return response.status();
  if (response->results_size() == 1) return response->results(0);
  return absl::InternalError("the server gave " +
                             std::to_string(response->results_size()) +
                             " results for one input");
}

}  // namespace inferry

#endif  // CLIENTS_CPP_CLIENT_H_
