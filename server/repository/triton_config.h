// Reading config.pbtxt, and what it asks of the server. Thread-safe.

#ifndef SERVER_REPOSITORY_TRITON_CONFIG_H_
#define SERVER_REPOSITORY_TRITON_CONFIG_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/scheduling/queue_policy.h"

namespace inference {
class ModelConfig;
}  // namespace inference

namespace inferry {

inline constexpr const char* kTritonConfigName = "config.pbtxt";

using ConfigPtr = std::shared_ptr<const inference::ModelConfig>;

// The config in `json` or else in `folder`, which may be empty or have none.
// There, configs/`config_name`.pbtxt comes before config.pbtxt.
// Refuses one that Inferry would not answer as Triton does.
absl::StatusOr<ConfigPtr> ReadTritonConfig(
    const std::string& name, const std::string& folder,
    const std::optional<std::string>& json,
    const std::string& config_name = "");

// The fields that are set but have no effect.
std::vector<std::string> UnusedFields(const inference::ModelConfig& config);

// Empty if its instance groups leave that to the server.
std::vector<std::string> ContextsOf(const inference::ModelConfig& config,
                                    const std::string& default_context);

QueuePolicy QueuePolicyOf(const inference::ModelConfig& config);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_TRITON_CONFIG_H_
