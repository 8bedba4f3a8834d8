// Whole-file reads and writes. Errors name the file. Thread-safe.

#ifndef ENGINE_BASE_FILE_H_
#define ENGINE_BASE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inferry {

// Follows symlinks. False too if the path cannot be looked at.
bool IsFolder(const std::string& path);

// The size of the regular file at `path`, following symlinks.
absl::StatusOr<uint64_t> FileSize(const std::string& path);

// The bytes of a regular file. Refuses one longer than `max_bytes` unread.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     uint64_t max_bytes);

// Fills `into` from `offset` on. A file that ends early is an error.
absl::Status ReadFileRange(const std::string& path, uint64_t offset,
                           std::span<std::byte> into);

absl::Status WriteFile(const std::string& path, absl::string_view bytes);

// `folder`/`name`, for a file that belongs to a model. It need not exist.
// Refuses an absolute name, and one that leaves `folder` by ".." or through a
// symlink. A snapshot in a Hugging Face cache may link to that cache's blobs.
absl::StatusOr<std::string> PathInside(const std::string& folder,
                                       const std::string& name);

// ReadFile, unless `path` is a symlink that leaves its folder in that sense.
absl::StatusOr<std::string> ReadConfinedFile(const std::string& path,
                                             uint64_t max_bytes);

// Fills `into` from `offset` of an open file, or writes all of `bytes` there.
// Errors name no file.
absl::Status ReadAt(int file, uint64_t offset, std::span<std::byte> into);
absl::Status WriteAt(int file, uint64_t offset,
                     std::span<const std::byte> bytes);

// The user's folder for what Inferry can make again. Empty if there is none.
std::string UserCacheFolder();

// While it lives, it is told of each ReadFile of the thread that made it.
class ReadObserver {
 public:
  ReadObserver(const ReadObserver&) = delete;
  ReadObserver& operator=(const ReadObserver&) = delete;

  // For what was read from `path` in another way.
  static void Tell(const std::string& path, absl::string_view bytes);

 protected:
  ReadObserver();
  ~ReadObserver();

 private:
  virtual void OnRead(const std::string& path, absl::string_view bytes) = 0;

  ReadObserver* const outer_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_FILE_H_
