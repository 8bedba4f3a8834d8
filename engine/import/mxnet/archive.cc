#include "engine/import/mxnet/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/strings/escaping.h"
#include "engine/base/file.h"
#include "engine/base/status.h"

namespace inferry::mxnet_import {
namespace {

using Files = std::map<std::string, std::string>;

// Trained weights hardly compress, so a large ratio is not a model's.
constexpr int64_t kMaxExpansion = 100;
constexpr int64_t kAlwaysAllowedBytes = int64_t{64} << 20;
constexpr int64_t kMaxExpandedBytes = int64_t{4} << 30;
constexpr int kMaxEntries = 10000;
constexpr size_t kBlockBytes = 1 << 16;

absl::Status Damaged(archive* reader) {
  const char* reason = archive_error_string(reader);
  return Invalid("not a readable .tar.gz archive: ",
                 reason == nullptr ? "it ends early" : absl::CEscape(reason));
}

absl::StatusOr<Files> ReadEntries(archive* reader, int64_t max_bytes,
                                  bool (*wanted)(const std::string&)) {
  Files files;
  int64_t expanded = 0;
  for (int count = 0; count <= kMaxEntries; ++count) {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(reader, &entry);
    if (result == ARCHIVE_EOF) return files;
    // A warning is about a name that does not suit the locale.
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return Damaged(reader);
    // Headers expand too, and a sparse file expands past what is read for it.
    expanded = std::max<int64_t>(expanded, archive_filter_bytes(reader, 0));
    const int64_t size = archive_entry_size(entry);
    if (size < 0 || size > max_bytes - expanded)
      return Invalid("it expands past its limit of ", max_bytes, " bytes");
    expanded += size;
    const char* path = archive_entry_pathname(entry);
    if (path == nullptr || archive_entry_filetype(entry) != AE_IFREG) continue;
    const std::string name = std::filesystem::path(path).filename();
    if (!wanted(name)) continue;
    if (files.contains(name))
      return Invalid("it holds two files named ", absl::CEscape(name));
    std::string& bytes = files[name];
    bytes.resize(size);
    if (archive_read_data(reader, bytes.data(), bytes.size()) != size)
      return Damaged(reader);
  }
  return Invalid("it has more than ", kMaxEntries, " entries");
}

}  // namespace

absl::StatusOr<Files> ReadArchive(const std::string& path,
                                  bool (*wanted)(const std::string& name)) {
  ASSIGN_OR_RETURN(const uint64_t size, FileSize(path));
  const int64_t max_bytes =
      std::clamp(std::min<int64_t>(size, kMaxExpandedBytes) * kMaxExpansion,
                 kAlwaysAllowedBytes, kMaxExpandedBytes);
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(
      archive_read_new(), archive_read_free);
  if (reader == nullptr) return absl::ResourceExhaustedError("out of memory");
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  if (archive_read_open_filename(reader.get(), path.c_str(), kBlockBytes) !=
      ARCHIVE_OK) {
    return Annotate(Damaged(reader.get()), path);
  }
  ASSIGN_OR_RETURN(
      Files files,
      Annotate(ReadEntries(reader.get(), max_bytes, wanted), path));
  for (const auto& [name, bytes] : files) {
    ReadObserver::Tell(path, name);
    ReadObserver::Tell(path, bytes);
  }
  return files;
}

}  // namespace inferry::mxnet_import
