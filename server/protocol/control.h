// All of the Open Inference Protocol but inference, whether by gRPC or HTTP:
// health, metadata, configs, statistics and the repository.

#ifndef SERVER_PROTOCOL_CONTROL_H_
#define SERVER_PROTOCOL_CONTROL_H_

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/repository/repository.h"

namespace inference {
class ModelConfig;
class ModelMetadataResponse;
class ModelStatisticsResponse;
class RepositoryIndexRequest;
class RepositoryIndexResponse;
class RepositoryModelLoadRequest;
class RepositoryModelUnloadRequest;
class ServerMetadataResponse;
}  // namespace inference

namespace inferry {

struct ControlOptions {
  std::string server_name;
  std::string server_version;
  // Whether the server is ready only while all its models are.
  bool strict_readiness = false;
  bool has_shared_memory = false;
  // Whether it has started, and is not stopping. Called from any thread.
  std::function<bool()> is_serving;
  // Whether work or a port waits and nothing progresses. Likewise.
  std::function<bool()> is_stalled;
};

// Thread-safe, and never waits. Errors are in the protocol's codes, and an
// empty `version` takes the highest that is ready.
class Control {
 public:
  template <typename Response>
  using Done = std::function<void(const absl::StatusOr<Response>&)>;

  // `repository` must outlive it.
  Control(Repository& repository, ControlOptions options)
      : repository_(repository), options_(std::move(options)) {}

  bool IsLive() const { return !options_.is_stalled(); }
  bool IsReady() const;
  absl::Status CheckModelReady(const std::string& name,
                               const std::string& version) const;

  inference::ServerMetadataResponse ServerMetadata() const;
  // For its WhenLoaded, which the next two need.
  const Repository& repository() const { return repository_; }
  absl::StatusOr<inference::ModelMetadataResponse> ModelMetadata(
      const std::string& name, const std::string& version) const;
  absl::StatusOr<inference::ModelConfig> ModelConfig(
      const std::string& name, const std::string& version) const;
  // Here an empty `name` or `version` takes all that are ready.
  absl::StatusOr<inference::ModelStatisticsResponse> ModelStatistics(
      const std::string& name, const std::string& version) const;

  // These call `done` once, at once or on another thread.
  void Index(const inference::RepositoryIndexRequest& request,
             Done<inference::RepositoryIndexResponse> done) const;
  void Load(const inference::RepositoryModelLoadRequest& request,
            Repository::Done done) const;
  void Unload(const inference::RepositoryModelUnloadRequest& request,
              Repository::Done done) const;

 private:
  absl::StatusOr<ModelPtr> Find(const std::string& name,
                                const std::string& version) const;

  Repository& repository_;
  const ControlOptions options_;
};

}  // namespace inferry

#endif  // SERVER_PROTOCOL_CONTROL_H_
