#include "engine/base/file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

thread_local ReadObserver* read_observer = nullptr;

// Both are canonical.
bool IsWithin(const fs::path& folder, const fs::path& target) {
  return std::ranges::mismatch(folder, target).in1 == folder.end();
}

// CACHE/REPOSITORY/snapshots/COMMIT links into CACHE/REPOSITORY/blobs, whose
// entries may in turn be links into CACHE/blobs.
bool IsBlobOfSnapshot(const fs::path& folder, const fs::path& target) {
  for (fs::path commit = folder; commit.has_relative_path();
       commit = commit.parent_path()) {
    if (commit.parent_path().filename() != "snapshots") continue;
    const fs::path repository = commit.parent_path().parent_path();
    if (IsWithin(repository / "blobs", target) ||
        IsWithin(repository.parent_path() / "blobs", target)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool IsFolder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

absl::StatusOr<uint64_t> FileSize(const std::string& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), path);
  return size;
}

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     uint64_t max_bytes) {
  ASSIGN_OR_RETURN(const uint64_t size, FileSize(path));
  if (size > max_bytes) {
    return Invalid(path, " has ", size, " bytes; the limit is ", max_bytes);
  }
  std::string bytes(size, '\0');
  RETURN_IF_ERROR(
      ReadFileRange(path, 0, std::as_writable_bytes(std::span(bytes))));
  ReadObserver::Tell(path, bytes);
  return bytes;
}

absl::Status ReadFileRange(const std::string& path, uint64_t offset,
                           std::span<std::byte> into) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, path);
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(into.data()), std::ssize(into));
  if (!file) {
    return Invalid(path, " is truncated: expected ", into.size(),
                   " bytes at offset ", offset);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, absl::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, path);
}

absl::StatusOr<std::string> PathInside(const std::string& folder,
                                       const std::string& name) {
  const fs::path relative = fs::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      absl::StrContains(name, '\0')) {
    return Invalid("\"", absl::Utf8SafeCEscape(name),
                   "\" must name a file inside the model's folder");
  }
  std::string path = fs::path(folder) / relative;
  std::error_code error;
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), path);
  const fs::path target = fs::weakly_canonical(root / relative, error);
  if (error) return absl::ErrnoToStatus(error.value(), path);
  if (IsWithin(root, target) || IsBlobOfSnapshot(root, target)) return path;
  return Invalid(path,
                 " leads through a symlink out of the model's folder; copy or "
                 "hard-link the file into the folder");
}

absl::StatusOr<std::string> ReadConfinedFile(const std::string& path,
                                             uint64_t max_bytes) {
  const fs::path file = path;
  RETURN_IF_ERROR(PathInside(file.parent_path(), file.filename()).status());
  return ReadFile(path, max_bytes);
}

absl::Status ReadAt(int file, uint64_t offset, std::span<std::byte> into) {
  while (!into.empty()) {
    const ssize_t count =
        pread(file, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read it");
    if (count == 0)
      return Invalid("it is truncated: expected ", into.size(),
                     " bytes at offset ", offset);
    into = into.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status WriteAt(int file, uint64_t offset,
                     std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot write it");
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

std::string UserCacheFolder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache && *cache != 0)
    return fs::path(cache) / "inferry";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/inferry" : fs::path();
}

ReadObserver::ReadObserver() : outer_(std::exchange(read_observer, this)) {}

ReadObserver::~ReadObserver() { read_observer = outer_; }

void ReadObserver::Tell(const std::string& path, absl::string_view bytes) {
  if (read_observer != nullptr) read_observer->OnRead(path, bytes);
}

}  // namespace inferry
