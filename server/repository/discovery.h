// Finding the models to serve. Thread-safe.

#ifndef SERVER_REPOSITORY_DISCOVERY_H_
#define SERVER_REPOSITORY_DISCOVERY_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

struct Discovery {
  // The paths that claim each model name. More than one is a clash.
  std::map<std::string, std::vector<std::string>> models;
  // From OWNER/NAME to the name of a hub model, where that is NAME.
  std::map<std::string, std::string> aliases;
  std::vector<std::string> skipped;  // Subfolders that hold no model.
  std::vector<std::string> empty_folders;
};

// Each of `paths`, and each model file or folder directly inside `folders`. A
// path that is given twice counts once. One of `paths` may be a hub address.
// Its name is NAME, or OWNER/NAME if two owners share that. Fails only for a
// malformed address, or a folder that cannot be read. The paths in `known` are
// taken to be the models that it names, without a look inside.
absl::StatusOr<Discovery> DiscoverModels(
    std::vector<std::string> paths, const std::vector<std::string>& folders,
    const std::map<std::string, std::string>& known = {});

}  // namespace inferry

#endif  // SERVER_REPOSITORY_DISCOVERY_H_
