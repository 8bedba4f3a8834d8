// Finding the models to serve. Thread-safe.

#ifndef SERVER_REPOSITORY_DISCOVERY_H_
#define SERVER_REPOSITORY_DISCOVERY_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

// The paths that claim each model name. More than one is a clash.
using ModelPaths = std::map<std::string, std::vector<std::string>>;

// Each of `paths`, and each model file or folder directly inside `repository`,
// which may be empty. A path that is given twice counts once.
absl::StatusOr<ModelPaths> DiscoverModels(std::vector<std::string> paths,
                                          const std::string& repository);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_DISCOVERY_H_
