// Finding the files that a model's path stands for. Thread-safe.

#ifndef ENGINE_IMPORT_MODEL_FILES_H_
#define ENGINE_IMPORT_MODEL_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inferry {

// In any letter case. `extension` has its dot.
bool HasExtension(const std::filesystem::path& file, const char* extension);

// The names of the entries of `folder`: sorted, and without hidden ones.
std::vector<std::string> NamesIn(const std::filesystem::path& folder);

// Sorted, and without hidden ones.
std::vector<std::filesystem::path> OnnxFilesIn(
    const std::filesystem::path& folder);

// The snapshot of the main branch for a repository's folder in the Hugging Face
// cache; any other folder is itself.
std::filesystem::path FollowHubCache(const std::filesystem::path& folder);

// Decimal digits with no leading zero, as a number; else -1.
int64_t VersionNumber(const std::string& text);

// The names of its numbered folders, sorted as text. One that holds a model
// itself has no versions, whatever else is in it.
std::vector<std::string> VersionFolders(const std::filesystem::path& folder);

// Whether the name is that of an MXNet symbol or of an archive.
bool IsMxnetFile(const std::filesystem::path& file);

// Whether the name is that of a TFLite model.
bool IsTfliteFile(const std::filesystem::path& file);

// The symbol for an MXNet prefix or .params file; any other path is itself.
std::filesystem::path FollowPrefix(const std::filesystem::path& path);

// The ONNX, safetensors, MXNet or TFLite file to load from `folder`. NotFound
// if there is none, and InvalidArgument if there is a choice to make.
absl::StatusOr<std::filesystem::path> FindModelFile(
    const std::filesystem::path& folder);

// Refuses a file that is missing, empty or plainly of another kind, and says
// what it looks like.
absl::Status CheckFileKind(const std::filesystem::path& file);

}  // namespace inferry

#endif  // ENGINE_IMPORT_MODEL_FILES_H_
