#include "engine/download/hub_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "absl/strings/ascii.h"
#include "engine/base/checkpoint.h"
#include "engine/base/descriptor.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/download/blob_download.h"
#include "engine/model/json.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxRefBytes = 256;
// Theirs, in "trees", hold more than we know.
constexpr const char* kOwnLists = "inferry-trees";
constexpr std::chrono::milliseconds kLockPause(100);

absl::Status CannotWrite(const fs::path& path, int error) {
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot write ", path.string(),
                          "; set HF_HOME to a folder for downloads"));
}

absl::Status MakeFolderOf(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  return error ? CannotWrite(file.parent_path(), error.value())
               : absl::OkStatus();
}

// Others see the old file or the new one, which `make` makes elsewhere.
absl::Status Replace(const fs::path& path,
                     absl::FunctionRef<absl::Status(const fs::path&)> make) {
  RETURN_IF_ERROR(MakeFolderOf(path));
  const fs::path draft =
      path.parent_path() /
      absl::StrCat(".draft-", getpid(), "-", std::random_device()());
  RETURN_IF_ERROR(make(draft));
  return rename(draft.c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                  : CannotWrite(path, errno);
}

absl::Status WithLock(const fs::path& path,
                      absl::FunctionRef<absl::Status()> work) {
  RETURN_IF_ERROR(MakeFolderOf(path));
  const FileDescriptor lock(
      open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664));
  if (!lock.is_open()) return CannotWrite(path, errno);
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return CannotWrite(path, errno);
    RETURN_IF_ERROR(Checkpoint());
    std::this_thread::sleep_for(kLockPause);
  }
  return work();
}

bool HasSize(const fs::path& path, uint64_t size) {
  const absl::StatusOr<uint64_t> actual = FileSize(path);
  return actual.ok() && *actual == size;
}

}  // namespace

HubCache::HubCache(const fs::path& cache, const HubName& model)
    : folder_(fs::absolute(cache) /
              absl::StrCat("models--", model.owner, "--", model.name)),
      locks_(folder_.parent_path() / ".locks" / folder_.filename()),
      revision_(model.revision) {}

std::optional<std::string> HubCache::FindCommit() const {
  std::string commit =
      IsCommitId(revision_)
          ? revision_
          : ReadFile(folder_ / "refs" / revision_, kMaxRefBytes).value_or("");
  absl::StripAsciiWhitespace(&commit);
  if (!IsCommitId(commit) || !IsFolder(SnapshotOf(commit))) return std::nullopt;
  return commit;
}

absl::Status HubCache::NoteCommit(const std::string& commit) const {
  if (FindCommit() == commit) return absl::OkStatus();
  return Replace(folder_ / "refs" / revision_, [&](const fs::path& draft) {
    return WriteFile(draft, commit);
  });
}

absl::StatusOr<HubFiles> HubCache::ListFiles(const std::string& commit) const {
  for (const char* lists : {kOwnLists, "trees"}) {
    const absl::StatusOr<Json> list =
        Json::Read(folder_ / lists / (commit + ".json"));
    if (!list.ok()) continue;
    HubFiles files;
    for (const std::string& name : (*list)["files"].Keys()) files[name] = {};
    if (!files.empty()) return files;
  }
  return absl::NotFoundError(
      absl::StrCat("the cache does not say whether its copy is whole; load it "
                   "once with the hub in reach, or name the folder ",
                   SnapshotOf(commit).string()));
}

absl::Status HubCache::NoteFiles(const std::string& commit,
                                 const HubFiles& files) const {
  if (ListFiles(commit).ok()) return absl::OkStatus();
  nlohmann::json list;
  for (const auto& [name, file] : files)
    list["files"][name]["size"] = file.size;
  return Replace(
      folder_ / kOwnLists / (commit + ".json"),
      [&](const fs::path& draft) { return WriteFile(draft, list.dump()); });
}

absl::Status HubCache::Fetch(const HubClient& client, const std::string& commit,
                             const std::string& name, const HubFile& file,
                             const DownloadProgress& progress) const {
  const fs::path link = SnapshotOf(commit) / name;
  if (HasSize(link, file.size)) return absl::OkStatus();
  if (file.checksum.empty())
    return absl::NotFoundError(
        "the hub shows no checksum for it; a gated model needs a token in "
        "HF_TOKEN");
  const fs::path blob = folder_ / "blobs" / file.checksum;
  RETURN_IF_ERROR(MakeFolderOf(blob));
  RETURN_IF_ERROR(WithLock(locks_ / (file.checksum + ".lock"), [&] {
    if (HasSize(blob, file.size)) return absl::OkStatus();
    return DownloadBlob(
        [&](uint64_t offset, HubClient::Sink sink) {
          return client.Download(commit, name, offset, sink);
        },
        file, blob, [&](uint64_t done) { progress(name, done, file.size); });
  }));
  return Replace(link, [&](const fs::path& draft) {
    const fs::path target = blob.lexically_relative(link.parent_path());
    return symlink(target.c_str(), draft.c_str()) == 0
               ? absl::OkStatus()
               : CannotWrite(link, errno);
  });
}

}  // namespace inferry
