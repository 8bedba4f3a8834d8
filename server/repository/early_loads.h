// Loads independent models side by side at the start, before the Updater comes
// to them in turn. Thread-compatible.

#ifndef SERVER_REPOSITORY_EARLY_LOADS_H_
#define SERVER_REPOSITORY_EARLY_LOADS_H_

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/repository/loader.h"
#include "server/repository/model_versions.h"

namespace inferry {

class EarlyLoads {
 public:
  // Loads the highest version of each network that is wanted. It does nothing
  // if memory may be short, for which models fit must not be left to chance.
  void Load(const Models& models, const std::string& config_name,
            Loader& loader);

  // What became of these files, once. Unset if they were not loaded.
  std::optional<absl::StatusOr<ModelPtr>> Take(const VersionFiles& files);

  void Clear() { results_.clear(); }

 private:
  std::map<std::pair<std::string, Fingerprint>, absl::StatusOr<ModelPtr>>
      results_;
};

}  // namespace inferry

#endif  // SERVER_REPOSITORY_EARLY_LOADS_H_
