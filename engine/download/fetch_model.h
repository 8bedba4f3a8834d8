// From hf://OWNER/NAME[@REVISION] to files on disk. Thread-safe.

#ifndef ENGINE_DOWNLOAD_FETCH_MODEL_H_
#define ENGINE_DOWNLOAD_FETCH_MODEL_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/download/hub_cache.h"

namespace inferry {

// Neither may be empty.
struct DownloadReports {
  DownloadProgress progress;
  std::function<void(const std::string&)> warn;
};

// Downloads what the cache lacks of the files that the model needs, and returns
// the path for LoadModel. Offline, or if the hub is out of reach, the cache
// alone serves. Errors name `address`. Never pass one that a request gave.
absl::StatusOr<std::string> FetchModel(const std::string& address,
                                       const DownloadReports& reports);

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_FETCH_MODEL_H_
