#include "server/repository/model_layout.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/base/file.h"
#include "engine/import/model_files.h"
#include "engine/import/model_source.h"
#include "server/repository/triton_config.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

// A symlink may lead back to its own folder.
constexpr int kMaxDepth = 4;
constexpr size_t kMaxNoteBytes = 1 << 20;

// Hidden files are left out, as are the drafts of rsync and of Kubernetes. When
// the latter swaps its link, the names that go through it lead to other files.
void Note(const fs::path& path, std::string& notes, int depth = 0) {
  struct stat file = {};
  if (notes.size() > kMaxNoteBytes || stat(path.c_str(), &file) != 0) return;
  if (IsOwnLog(file)) return;
  if (!S_ISDIR(file.st_mode)) {
    absl::StrAppend(&notes, path.string(), "\n", file.st_ino, " ", file.st_size,
                    " ", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec, " ",
                    file.st_ctim.tv_sec, ".", file.st_ctim.tv_nsec, "\n");
  } else if (depth < kMaxDepth) {
    for (const std::string& name : NamesIn(path))
      Note(path / name, notes, depth + 1);
  }
}

// A model that is a file shares its folder with others.
void NoteCompanions(const fs::path& file, std::string& notes) {
  const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
  const std::string model = ModelNameOf(file);
  for (const std::string& name : NamesIn(folder)) {
    const bool is_own =
        absl::StartsWith(name, model + ".") ||
        absl::StartsWith(name, model + "-symbol.") ||
        (absl::StartsWith(name, model + "-") && HasExtension(name, ".params"));
    if (is_own || IsSharedByNeighbours(name))
      Note(folder / name, notes, kMaxDepth);
  }
}

}  // namespace

bool IsOwnLog(const struct stat& file) {
  static const struct stat kLog = [] {
    struct stat log = {};
    fstat(STDERR_FILENO, &log);
    return log;
  }();
  return kLog.st_dev == file.st_dev && kLog.st_ino == file.st_ino;
}

bool IsSharedByNeighbours(const std::string& name) {
  return HasExtension(name, ".txt") ||
         (HasExtension(name, ".json") && !IsMxnetFile(name));
}

bool HasTritonLayout(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::path(path) / kTritonConfigName, ignored) ||
         !VersionFolders(path).empty();
}

ModelLayout ReadLayout(const std::string& path) {
  const std::hash<std::string> hash;
  ModelLayout layout;
  std::string shared = path;
  std::vector<std::string> numbered;
  if (IsFolder(path)) {
    layout.folder = path;
    numbered = VersionFolders(path);
    for (const std::string& name : NamesIn(path)) {
      if (!std::ranges::binary_search(numbered, name))
        Note(fs::path(path) / name, shared);
    }
  } else {
    NoteCompanions(path, shared);
  }
  if (numbered.empty()) layout.versions[1] = {path, hash(shared)};
  for (const std::string& name : numbered) {
    const fs::path folder = fs::path(path) / name;
    std::string own = shared + name;
    Note(folder, own);
    layout.versions[VersionNumber(name)] = {folder, hash(own)};
  }
  for (const auto& [number, files] : layout.versions) {
    layout.fingerprint =
        hash(absl::StrCat(layout.fingerprint, " ", files.fingerprint));
  }
  return layout;
}

}  // namespace inferry
