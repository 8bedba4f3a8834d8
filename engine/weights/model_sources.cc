#include "engine/weights/model_sources.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "engine/base/status.h"

namespace inferry {
namespace {

// What one task hashes, and what it reads at a time, which stays in the cache.
constexpr uint64_t kStretchBytes = uint64_t{8} << 20;
constexpr uint64_t kBufferBytes = uint64_t{96} << 10;

thread_local ModelSources* recorded = nullptr;

struct Stretch {
  const SourceFile* file;
  uint64_t begin;
};

absl::StatusOr<Digest> DigestOf(const Stretch& stretch) {
  const uint64_t end =
      std::min(stretch.begin + kStretchBytes, stretch.file->size());
  std::vector<std::byte> buffer(kBufferBytes);
  Hasher hasher;
  for (uint64_t at = stretch.begin; at < end; at += kBufferBytes) {
    const std::span piece(buffer.data(), std::min(kBufferBytes, end - at));
    RETURN_IF_ERROR(stretch.file->Read(at, piece));
    hasher.AddBytes(piece);
  }
  return hasher.Finish();
}

// An access list may shut out some of those whom the mode lets in.
bool Grants(const std::filesystem::path& path, mode_t wanted) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 &&
         (status.st_mode & wanted) == wanted &&
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) < 0;
}

bool IsPublic(const std::string& file) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::canonical(file, error);
  if (error || !Grants(path, S_IRGRP | S_IROTH)) return false;
  while (path.has_relative_path()) {
    path = path.parent_path();
    if (!Grants(path, S_IXGRP | S_IXOTH)) return false;
  }
  return true;
}

}  // namespace

ModelSources::Recording::Recording(ModelSources& sources)
    : sources_(sources), outer_(std::exchange(recorded, &sources)) {}

ModelSources::Recording::~Recording() { recorded = outer_; }

ModelSources* ModelSources::Recording::Current() { return recorded; }

void ModelSources::Recording::OnRead(const std::string& path,
                                     absl::string_view bytes) {
  sources_.paths_.push_back(path);
  sources_.read_whole_.push_back(
      Digest::Of(std::as_bytes(std::span(bytes.data(), bytes.size()))));
}

size_t ModelSources::Add(std::shared_ptr<const SourceFile> file) {
  paths_.push_back(file->path());
  files_.push_back(std::move(file));
  return files_.size() - 1;
}

absl::StatusOr<Digest> ModelSources::DigestContents(
    const LoadThreads& threads) const {
  Hasher hasher;
  std::vector<Stretch> stretches;
  for (const auto& file : files_) {
    hasher.Add(file->size());
    for (uint64_t begin = 0; begin < file->size(); begin += kStretchBytes)
      stretches.push_back({file.get(), begin});
  }
  std::vector<Digest> digests(stretches.size());
  RETURN_IF_ERROR(threads.ForEach(stretches.size(), [&](size_t i) {
    ASSIGN_OR_RETURN(digests[i], DigestOf(stretches[i]));
    return absl::OkStatus();
  }));
  return hasher.AddList(digests).AddList(read_whole_).Finish();
}

bool ModelSources::ArePublic() const {
  return std::ranges::all_of(paths_, IsPublic);
}

}  // namespace inferry
