#include "server/repository/glance.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "engine/base/digest.h"
#include "engine/import/model_files.h"
#include "engine/import/model_source.h"
#include "server/base/clock.h"

namespace inferry {
namespace {

// As far as ReadLayout goes.
constexpr int kDeepest = 6;
// Past this, a model is taken to have changed at every look.
constexpr int kMostEntries = 1 << 16;

uint64_t Mixed(const std::array<uint64_t, 7>& values) {
  return Digest::Of(std::as_bytes(std::span(values))).low;
}

Glance GlanceOf(const struct stat& file, uint64_t place) {
  if (IsOwnLog(file)) return {};
  const auto as_number = [](auto value) {
    return static_cast<uint64_t>(value);
  };
  return {
      Mixed({place, file.st_ino, as_number(file.st_size),
             as_number(file.st_mtim.tv_sec), as_number(file.st_mtim.tv_nsec),
             as_number(file.st_ctim.tv_sec), as_number(file.st_ctim.tv_nsec)}),
      as_number(file.st_size)};
}

// Sums, since a folder lists its names in any order.
void Add(const Glance& part, Glance& sum) {
  sum.fingerprint += part.fingerprint;
  sum.bytes += part.bytes;
}

class FolderWalk {
 public:
  explicit FolderWalk(int deepest) : deepest_(deepest) {}

  Glance glance() const { return glance_; }

  // False if it is no folder that can be listed.
  bool Enter(int parent, const char* name, uint64_t place, int depth) {
    const int number = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(
        number < 0 ? nullptr : fdopendir(number), closedir);
    if (folder == nullptr) return false;
    while (const dirent* const entry = readdir(folder.get())) {
      if (entry->d_name[0] == '.') continue;
      if (++entries_ > kMostEntries) {
        glance_.fingerprint += Clock::now().time_since_epoch().count();
        break;
      }
      const uint64_t own =
          Mixed({place, std::hash<std::string_view>()(entry->d_name)});
      glance_.fingerprint += own;
      if (depth < deepest_) Look(number, *entry, own, depth + 1);
    }
    return true;
  }

 private:
  void Look(int folder, const dirent& entry, uint64_t place, int depth) {
    struct stat file = {};
    if (entry.d_type != DT_DIR && fstatat(folder, entry.d_name, &file, 0) != 0)
      return;
    if (entry.d_type == DT_DIR || S_ISDIR(file.st_mode)) {
      Enter(folder, entry.d_name, place, depth);
    } else {
      Add(GlanceOf(file, place), glance_);
    }
  }

  const int deepest_;
  int entries_ = 0;
  Glance glance_;
};

}  // namespace

const Glances::Neighbours& Glances::NeighboursIn(const std::string& folder) {
  const auto [found, is_new] = folders_.try_emplace(folder);
  if (!is_new) return found->second;
  for (const std::string& name : NamesIn(folder)) {
    struct stat file = {};
    if (stat(absl::StrCat(folder, "/", name).c_str(), &file) != 0 ||
        S_ISDIR(file.st_mode))
      continue;
    const Glance glance = GlanceOf(file, std::hash<std::string>()(name));
    found->second.files[name] = glance;
    if (IsSharedByNeighbours(name)) found->second.shared += glance.fingerprint;
  }
  return found->second;
}

Glance Glances::At(const std::string& path) {
  if (FolderWalk walk(kDeepest); walk.Enter(AT_FDCWD, path.c_str(), 0, 0))
    return walk.glance();
  const std::filesystem::path file = path;
  const Neighbours& neighbours =
      NeighboursIn(file.has_parent_path() ? file.parent_path() : ".");
  Glance glance = {neighbours.shared};
  // Its own files go on with a dash or a dot, which come just before a slash.
  const std::string model = ModelNameOf(path);
  const auto end = neighbours.files.lower_bound(model + "/");
  for (auto own = neighbours.files.lower_bound(model + "-"); own != end; ++own)
    Add(own->second, glance);
  return glance;
}

Fingerprint GlanceAtNames(const std::vector<std::string>& folders) {
  FolderWalk walk(0);
  for (size_t i = 0; i < folders.size(); ++i)
    walk.Enter(AT_FDCWD, folders[i].c_str(), i, 0);
  return walk.glance().fingerprint;
}

}  // namespace inferry
