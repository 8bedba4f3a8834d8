// The variables that Hugging Face's own tools follow. A plain value.

#ifndef ENGINE_DOWNLOAD_HUB_ENVIRONMENT_H_
#define ENGINE_DOWNLOAD_HUB_ENVIRONMENT_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace inferry {

struct HubEnvironment {
  // Thread-safe while nothing changes the environment.
  static absl::StatusOr<HubEnvironment> Read();

  std::filesystem::path cache;
  std::string endpoint;  // With no last slash.
  std::string token;     // May be empty.
  std::string ca_file;   // Empty for the system's authorities.
  bool is_offline = false;
};

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_HUB_ENVIRONMENT_H_
