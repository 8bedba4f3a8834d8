// One repository in the cache that Hugging Face's own tools use: blobs by their
// checksums, snapshots of links to those, and the commit of each revision.

#ifndef ENGINE_DOWNLOAD_HUB_CACHE_H_
#define ENGINE_DOWNLOAD_HUB_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "engine/download/hub_client.h"

namespace inferry {

// Told as a download begins, goes on, and ends with `done` at `total`.
using DownloadProgress =
    std::function<void(const std::string& file, uint64_t done, uint64_t total)>;

// Thread-safe, and safe beside other processes.
class HubCache {
 public:
  HubCache(const std::filesystem::path& cache, const HubName& model);

  std::filesystem::path SnapshotOf(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }
  // The commit that the model's revision last stood for, if it has a snapshot.
  std::optional<std::string> FindCommit() const;
  absl::Status NoteCommit(const std::string& commit) const;
  // All files of the commit, as NoteFiles or Hugging Face's tools last saw them
  // on the hub, without their checksums. A snapshot alone cannot tell a config
  // that the model lacks from one that was never downloaded.
  absl::StatusOr<HubFiles> ListFiles(const std::string& commit) const;
  absl::Status NoteFiles(const std::string& commit,
                         const HubFiles& files) const;

  // Puts a file into the snapshot, unless it is there. It goes on from what an
  // earlier try left, and appears only once its checksum is right.
  absl::Status Fetch(const HubClient& client, const std::string& commit,
                     const std::string& name, const HubFile& file,
                     const DownloadProgress& progress) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
  std::string revision_;
};

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_HUB_CACHE_H_
