#include "engine/download/blob_download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "absl/strings/escaping.h"
#include "engine/base/checkpoint.h"
#include "engine/base/descriptor.h"
#include "engine/base/file.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

// Tries in a row that get no further. The pause doubles after each.
constexpr int kMaxIdleTries = 4;
constexpr std::chrono::milliseconds kFirstPause(250);
constexpr uint64_t kHashedBytes = 1 << 20;

absl::StatusOr<std::string> ChecksumOf(const std::string& path,
                                       const HubFile& file) {
  const bool is_gits = IsCommitId(file.checksum);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (hash == nullptr ||
      EVP_DigestInit_ex(hash.get(), is_gits ? EVP_sha1() : EVP_sha256(),
                        nullptr) != 1)
    return absl::InternalError("OpenSSL cannot compute the checksum");
  std::string bytes = is_gits ? absl::StrCat("blob ", file.size) + '\0' : "";
  EVP_DigestUpdate(hash.get(), bytes.data(), bytes.size());
  for (uint64_t done = 0; done < file.size; done += bytes.size()) {
    RETURN_IF_ERROR(Checkpoint());
    bytes.resize(std::min(kHashedBytes, file.size - done));
    RETURN_IF_ERROR(
        ReadFileRange(path, done, std::as_writable_bytes(std::span(bytes))));
    EVP_DigestUpdate(hash.get(), bytes.data(), bytes.size());
  }
  std::string digest(EVP_MD_CTX_get_size(hash.get()), '\0');
  EVP_DigestFinal_ex(hash.get(), reinterpret_cast<uint8_t*>(digest.data()),
                     nullptr);
  return absl::BytesToHexString(digest);
}

}  // namespace

absl::Status DownloadBlob(
    absl::FunctionRef<absl::Status(uint64_t offset, HubClient::Sink)> source,
    const HubFile& file, const std::filesystem::path& path,
    absl::FunctionRef<void(uint64_t done)> progress) {
  const std::string partial = path.string() + ".incomplete";
  const FileDescriptor out(
      open(partial.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!out.is_open()) return absl::ErrnoToStatus(errno, partial);
  ASSIGN_OR_RETURN(uint64_t done, FileSize(partial));

  const auto append = [&](absl::string_view bytes) {
    if (done + bytes.size() > file.size)
      return absl::DataLossError("it is longer than the hub says");
    while (!bytes.empty()) {
      const ssize_t written = write(out.get(), bytes.data(), bytes.size());
      if (written < 0) return absl::ErrnoToStatus(errno, partial);
      bytes.remove_prefix(written);
      progress(done += written);
    }
    return absl::OkStatus();
  };
  const auto finish = [&] {
    progress(done);
    if (done < file.size) RETURN_IF_ERROR(source(done, append));
    if (done < file.size)
      return absl::UnavailableError("the download ended early");
    ASSIGN_OR_RETURN(const std::string checksum, ChecksumOf(partial, file));
    if (done == file.size && checksum == file.checksum) return absl::OkStatus();
    return absl::DataLossError(
        "its checksum is not the one that the hub states");
  };
  uint64_t furthest = done;
  for (int idle_tries = 0;;) {
    const bool is_resumed = done > 0;
    absl::Status status = finish();
    if (status.ok()) break;
    idle_tries = done > furthest ? 0 : idle_tries + 1;
    furthest = std::max(furthest, done);
    const bool is_spoilt =
        absl::IsDataLoss(status) || absl::IsOutOfRange(status);
    if (is_spoilt && ftruncate(out.get(), 0) != 0)
      return absl::ErrnoToStatus(errno, partial);
    if (is_spoilt) done = 0;
    // What an earlier try left may have been the fault.
    if (idle_tries == kMaxIdleTries ||
        !(is_spoilt ? is_resumed : absl::IsUnavailable(status)))
      return status;
    if (!is_spoilt && idle_tries > 0)
      std::this_thread::sleep_for(kFirstPause * (1 << idle_tries));
  }
  // The bytes must reach the disk before the name that promises them does.
  if (fsync(out.get()) != 0 || rename(partial.c_str(), path.c_str()) != 0)
    return absl::ErrnoToStatus(errno, partial);
  return absl::OkStatus();
}

}  // namespace inferry
