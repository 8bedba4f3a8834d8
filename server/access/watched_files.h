// A value that is made from small text files, and again whenever they change.

#ifndef SERVER_ACCESS_WATCHED_FILES_H_
#define SERVER_ACCESS_WATCHED_FILES_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "server/base/log.h"

namespace inferry {

struct SecretFile {
  std::string path;
  std::string bytes;

  bool operator==(const SecretFile&) const = default;
};

// Get is thread-safe. Call Refresh from one thread at a time.
template <typename Value>
class WatchedFiles {
 public:
  using ValuePtr = std::shared_ptr<const Value>;
  // Takes the files in the order of their paths. Its errors must not quote
  // them.
  using Make =
      std::function<absl::StatusOr<ValuePtr>(const std::vector<SecretFile>&)>;

  static absl::StatusOr<std::unique_ptr<WatchedFiles>> Open(
      std::vector<std::string> paths, Make make) {
    std::unique_ptr<WatchedFiles> watched(
        new WatchedFiles(std::move(paths), std::move(make)));
    RETURN_IF_ERROR(watched->Update().status());
    return watched;
  }

  ValuePtr Get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }

  // Files that are missing or wrong leave the value as it was, with one
  // warning.
  void Refresh() {
    const absl::StatusOr<bool> changed =
        CatchExceptions([this] { return Update(); });
    if (changed.value_or(false))
      LogInfo(absl::StrCat("reloaded ", absl::StrJoin(paths_, ", ")));
    if (std::exchange(fault_, changed.status()) == changed.status() ||
        changed.ok())
      return;
    LogWarning(absl::StrCat(fault_.message(), "; what was read before stays"));
  }

 private:
  static constexpr uint64_t kMaxFileBytes = 1 << 20;

  WatchedFiles(std::vector<std::string> paths, Make make)
      : paths_(std::move(paths)), make_(std::move(make)) {}

  absl::StatusOr<bool> Update() {
    std::vector<SecretFile> files;
    for (const std::string& path : paths_) {
      ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxFileBytes));
      ASSIGN_OR_RETURN(std::string text, Annotate(DecodeText(bytes), path));
      files.push_back({path, std::move(text)});
    }
    if (files == files_) return false;
    ASSIGN_OR_RETURN(ValuePtr value, make_(files));
    files_ = std::move(files);
    const std::lock_guard lock(mutex_);
    value_.swap(value);
    return true;
  }

  const std::vector<std::string> paths_;
  const Make make_;
  std::vector<SecretFile> files_;  // Those that gave the value.
  absl::Status fault_;
  mutable std::mutex mutex_;
  ValuePtr value_;
};

}  // namespace inferry

#endif  // SERVER_ACCESS_WATCHED_FILES_H_
