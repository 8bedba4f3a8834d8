// Reads a .tar.gz into memory. Nothing is ever written to disk, so the paths
// and links inside it can do no harm. Thread-safe.

#ifndef ENGINE_IMPORT_MXNET_ARCHIVE_H_
#define ENGINE_IMPORT_MXNET_ARCHIVE_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace inferry::mxnet_import {

// The bytes of each regular file whose name, without its folders, is `wanted`,
// by that name. Refuses an archive that has one such name twice, or that
// expands too far. Errors name the archive.
absl::StatusOr<std::map<std::string, std::string>> ReadArchive(
    const std::string& path, bool (*wanted)(const std::string& name));

}  // namespace inferry::mxnet_import

#endif  // ENGINE_IMPORT_MXNET_ARCHIVE_H_
