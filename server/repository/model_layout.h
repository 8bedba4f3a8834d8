// A model's versions on disk, and whether their files have changed.
// Thread-safe.

#ifndef SERVER_REPOSITORY_MODEL_LAYOUT_H_
#define SERVER_REPOSITORY_MODEL_LAYOUT_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace inferry {

// Of the identity, size and times of files, through symlinks.
using Fingerprint = size_t;

struct VersionFiles {
  std::string path;
  // Of its own files, and of those that all versions share.
  Fingerprint fingerprint = 0;
};

struct ModelLayout {
  std::string folder;  // Empty for a model that is a file.
  // A model with no numbered folders is its own version 1.
  std::map<int64_t, VersionFiles> versions;
  Fingerprint fingerprint = 0;  // Of everything.
};

ModelLayout ReadLayout(const std::string& path);

// Whether `path` has numbered folders or a config.pbtxt.
bool HasTritonLayout(const std::string& path);

// As after `inferry-server model.onnx 2> log.txt`. It is no part of a model.
bool IsOwnLog(const struct stat& file);

// Whether a file of this name may belong to every model file in its folder.
bool IsSharedByNeighbours(const std::string& name);

}  // namespace inferry

#endif  // SERVER_REPOSITORY_MODEL_LAYOUT_H_
