#include "engine/weights/cache_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "engine/base/file.h"
#include "engine/base/ledger.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEntryEnding = ".network";
constexpr const char* kDraftEnding = ".draft";
// Adding an entry scans the folder. Entries can be under 100 bytes, so the size
// limit alone does not keep the scan short.
constexpr size_t kMaxEntries = 50'000;
// Many go at once, so that few loads have to sort the entries.
constexpr size_t kEntriesAfterThinning = kMaxEntries / 10 * 9;
constexpr mode_t kPrivateMode = S_IRUSR;
constexpr mode_t kPublicMode = S_IRUSR | S_IRGRP | S_IROTH;
constexpr int kReadFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

fs::path NameIn(const fs::path& folder, const Digest& key, const char* ending) {
  return folder / (key.ToHex() + ending);
}

// The folder may hold the user's own files too.
bool IsOurs(const fs::path& file, const char* ending) {
  const std::string stem = file.stem();
  return file.extension() == ending && stem.size() == 2 * sizeof(Digest) &&
         std::ranges::all_of(stem, absl::ascii_isxdigit);
}

// Its writer holds a lock for as long as it lives.
bool RemoveIfAbandoned(const fs::path& draft) {
  const FileDescriptor file(open(draft.c_str(), kReadFlags));
  return file.is_open() && flock(file.get(), LOCK_SH | LOCK_NB) == 0 &&
         unlink(draft.c_str()) == 0;
}

// What is left to others on the disk.
uint64_t MarginOf(const fs::space_info& disk) {
  return std::min<uint64_t>(disk.capacity / 20, uint64_t{1} << 30);
}

// Files that are kept in memory stay in the writer's cgroup, whether it maps
// them or not. So they may have only the share of the ledger that loads leave
// free.
uint64_t MostBytesIn(const fs::path& folder) {
  struct statfs system = {};
  const bool is_in_memory =
      statfs(folder.c_str(), &system) == 0 &&
      (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
  return is_in_memory ? Ledger::Get().capacity() / 16 : UINT64_MAX;
}

// A new file, with its writer's lock.
absl::StatusOr<std::unique_ptr<CacheFolder::Draft>> CreateDraft(
    const fs::path& folder, mode_t mode) {
  std::random_device source;
  std::uniform_int_distribution<uint64_t> any;
  for (;;) {
    const fs::path name =
        NameIn(folder, {any(source), any(source)}, kDraftEnding);
    FileDescriptor file(
        open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file.is_open())
      return absl::ErrnoToStatus(errno, "cannot write in it");
    auto draft = std::make_unique<CacheFolder::Draft>(std::move(file), name);
    struct stat status = {};
    if (flock(draft->file(), LOCK_EX) != 0 ||
        fstat(draft->file(), &status) != 0)
      return absl::ErrnoToStatus(errno, "cannot lock a file in it");
    // Before the lock, another writer may have taken it for abandoned.
    if (status.st_nlink > 0) return draft;
  }
}

struct OwnFile {
  std::pair<time_t, int64_t> used;
  uint64_t bytes;
  std::string name;
  bool is_draft;
};

// Removes the abandoned drafts as it goes.
absl::Status ForEachOwnFile(const fs::path& folder,
                            absl::FunctionRef<void(OwnFile)> visit) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    const bool is_draft = IsOurs(*at, kDraftEnding);
    struct stat file = {};
    if ((is_draft ? RemoveIfAbandoned(*at) : !IsOurs(*at, kEntryEnding)) ||
        lstat(at->path().c_str(), &file) != 0)
      continue;
    visit({{file.st_mtim.tv_sec, file.st_mtim.tv_nsec},
           static_cast<uint64_t>(file.st_size),
           at->path().filename(),
           is_draft});
  }
  return error ? absl::ErrnoToStatus(error.value(), "cannot list it")
               : absl::OkStatus();
}

struct Usage {
  void Add(const OwnFile& file) {
    bytes += file.bytes;
    draft_bytes += file.is_draft ? file.bytes : 0;
    ++files;
  }

  uint64_t bytes = 0;
  uint64_t draft_bytes = 0;
  size_t files = 0;
};

// Returns what is left, which is more than was asked for if some must stay.
absl::StatusOr<Usage> DeleteOldestEntries(const fs::path& folder,
                                          uint64_t most_bytes,
                                          size_t most_files) {
  Usage usage;
  std::vector<OwnFile> entries;
  RETURN_IF_ERROR(ForEachOwnFile(folder, [&](OwnFile file) {
    usage.Add(file);
    if (!file.is_draft) entries.push_back(std::move(file));
  }));
  // Other writers' drafts alone leave no room, so deleting would not help.
  if (usage.draft_bytes > most_bytes) return usage;
  std::ranges::sort(entries, {}, &OwnFile::used);
  for (const OwnFile& entry : entries) {
    if (usage.bytes <= most_bytes && usage.files <= most_files) break;
    if (unlink((folder / entry.name).c_str()) != 0 && errno != ENOENT) continue;
    usage.bytes -= entry.bytes;
    --usage.files;
  }
  return usage;
}

absl::Status MakeRoom(const CacheFolder& cache, uint64_t bytes) {
  const fs::path folder = cache.path;
  // No list is kept unless entries must go, or each load would take more memory
  // than the one before.
  Usage held;
  RETURN_IF_ERROR(
      ForEachOwnFile(folder, [&](const OwnFile& file) { held.Add(file); }));
  std::error_code error;
  const fs::space_info disk = fs::space(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list it");
  const uint64_t on_disk =
      std::max(held.bytes + disk.available, MarginOf(disk)) - MarginOf(disk);
  const uint64_t most =
      std::min({cache.max_bytes, on_disk, MostBytesIn(folder)});
  const auto no_room = [&] {
    return absl::FailedPreconditionError(
        absl::StrCat(most < cache.max_bytes ? "its file system" : "its limit",
                     " leaves no room for ", (bytes >> 20) + 1, " MiB"));
  };
  if (bytes > most) return no_room();
  const uint64_t most_held = most - bytes;
  // The new entry's draft is among the files.
  const bool has_too_many = held.files > kMaxEntries;
  if (held.bytes <= most_held && !has_too_many) return absl::OkStatus();

  ASSIGN_OR_RETURN(
      const Usage left,
      DeleteOldestEntries(folder, most_held,
                          has_too_many ? kEntriesAfterThinning : kMaxEntries));
  if (left.bytes > most_held) return no_room();
  if (left.files > kMaxEntries) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it holds ", kMaxEntries, " entries or more that cannot be deleted"));
  }
  return absl::OkStatus();
}

}  // namespace

CacheFolder::Draft::~Draft() { unlink(path_.c_str()); }

std::string CacheFolder::UsualPath() {
  const fs::path cache = UserCacheFolder();
  return cache.empty() ? cache : cache / "networks";
}

absl::StatusOr<FileDescriptor> CacheFolder::Open(const Digest& key,
                                                 bool may_be_public) const {
  FileDescriptor file(
      open(NameIn(path, key, kEntryEnding).c_str(), kReadFlags));
  struct stat status = {};
  if (!file.is_open() && errno == ENOTDIR) errno = ENOENT;
  if (!file.is_open() || fstat(file.get(), &status) != 0)
    return absl::ErrnoToStatus(errno, "cannot open it");
  if (!S_ISREG(status.st_mode) ||
      (status.st_uid != geteuid() && status.st_uid != 0) ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return absl::PermissionDeniedError("another user could have written it");
  }
  // Neither can be done to the entries of a read-only folder, or to root's.
  if (!may_be_public && (status.st_mode & ALLPERMS) != kPrivateMode)
    fchmod(file.get(), kPrivateMode);
  futimens(file.get(), nullptr);
  return file;
}

absl::StatusOr<std::unique_ptr<CacheFolder::Draft>> CacheFolder::NewDraft(
    uint64_t bytes, bool is_public) const {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make it");
  // A longer file would end the process with SIGXFSZ.
  if (rlimit limit = {};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
    return absl::ErrnoToStatus(EFBIG, "cannot write in it");
  ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft,
                   CreateDraft(path, is_public ? kPublicMode : kPrivateMode));
  RETURN_IF_ERROR(MakeRoom(*this, bytes));
  if (const int failure =
          posix_fallocate(draft->file(), 0, static_cast<off_t>(bytes)))
    return absl::ErrnoToStatus(failure, "cannot write in it");
  return draft;
}

// Nothing is synced: the checksums catch what a power cut leaves.
absl::Status CacheFolder::Publish(const Draft& draft, const Digest& key) const {
  return rename(draft.path_.c_str(), NameIn(path, key, kEntryEnding).c_str()) ==
                 0
             ? absl::OkStatus()
             : absl::ErrnoToStatus(errno, "cannot rename a file in it");
}

}  // namespace inferry
