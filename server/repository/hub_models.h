// The models that the operator named as hf://OWNER/NAME.

#ifndef SERVER_REPOSITORY_HUB_MODELS_H_
#define SERVER_REPOSITORY_HUB_MODELS_H_

#include <atomic>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace inferry {

// Thread-compatible.
class HubModels {
 public:
  // A download ends once `stopping` is set.
  explicit HubModels(const std::atomic<bool>& stopping) : stopping_(stopping) {}

  // The path on disk for one of Discovery's. A hub model is downloaded, with
  // progress in the log, until that has succeeded once.
  absl::StatusOr<std::string> LocalPathOf(const std::string& claim);

 private:
  const std::atomic<bool>& stopping_;
  std::map<std::string, std::string> fetched_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_HUB_MODELS_H_
