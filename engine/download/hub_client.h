// The hub's HTTP API, through libcurl.

#ifndef ENGINE_DOWNLOAD_HUB_CLIENT_H_
#define ENGINE_DOWNLOAD_HUB_CLIENT_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/download/hub_environment.h"
#include "engine/download/hub_name.h"

namespace inferry {

struct HubFile {
  uint64_t size = 0;
  // In hexadecimal: the SHA-256 of a large file, or else Git's SHA-1.
  std::string checksum;
};

// By path in the repository.
using HubFiles = std::map<std::string, HubFile>;

bool IsCommitId(absl::string_view text);

// Reads one page of the hub's list. Each path is plain, and each checksum is
// hexadecimal or empty.
absl::Status AddListedFiles(const std::string& page, HubFiles& files);

// The token goes to the endpoint alone, wherever that redirects. A fault that
// may pass is Unavailable. Checkpoint() may end a call. Thread-safe.
class HubClient {
 public:
  using Sink = absl::FunctionRef<absl::Status(absl::string_view)>;

  HubClient(HubEnvironment environment, HubName model)
      : environment_(std::move(environment)), model_(std::move(model)) {}

  // The one that the model's revision stands for.
  absl::StatusOr<std::string> FindCommit() const;
  absl::StatusOr<HubFiles> ListFiles(const std::string& commit) const;
  // Gives `sink` the file from `offset` on. OutOfRange if the server cannot
  // start there.
  absl::Status Download(const std::string& commit, const std::string& file,
                        uint64_t offset, Sink sink) const;

 private:
  // Returns the address of the next page, or an empty one.
  absl::StatusOr<std::string> Get(const std::string& url, uint64_t offset,
                                  Sink sink) const;
  absl::StatusOr<std::string> GetText(const std::string& url,
                                      std::string& text) const;
  absl::Status ErrorOfStatus(int64_t status) const;

  HubEnvironment environment_;
  HubName model_;
};

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_HUB_CLIENT_H_
