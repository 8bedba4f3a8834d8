// One file's download, with resuming and its checksum. Thread-safe.

#ifndef ENGINE_DOWNLOAD_BLOB_DOWNLOAD_H_
#define ENGINE_DOWNLOAD_BLOB_DOWNLOAD_H_

#include <cstdint>
#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/download/hub_client.h"

namespace inferry {

// Makes `path`, by way of PATH.incomplete, which the caller must have to
// itself. `source` is as HubClient::Download.
absl::Status DownloadBlob(
    absl::FunctionRef<absl::Status(uint64_t offset, HubClient::Sink)> source,
    const HubFile& file, const std::filesystem::path& path,
    absl::FunctionRef<void(uint64_t done)> progress);

}  // namespace inferry

#endif  // ENGINE_DOWNLOAD_BLOB_DOWNLOAD_H_
