// The folder of precompiled networks: which files in it may be trusted, how a
// new one appears, and which make room for it. Thread-safe, and safe beside
// other processes.

#ifndef ENGINE_WEIGHTS_CACHE_FOLDER_H_
#define ENGINE_WEIGHTS_CACHE_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "engine/base/descriptor.h"
#include "engine/base/digest.h"

namespace inferry {

struct CacheFolder {
  // A file on its way in. It is removed unless it is published.
  // Thread-compatible.
  class Draft {
   public:
    Draft(FileDescriptor file, std::filesystem::path path)
        : file_(std::move(file)), path_(std::move(path)) {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    int file() const { return file_.get(); }

   private:
    friend CacheFolder;

    FileDescriptor file_;
    std::filesystem::path path_;
  };

  // The default, beside the kernel cache. Empty if the user has no home.
  static std::string UsualPath();

  // The entry for `key`, which then counts as just used. NotFound if there is
  // none, and PermissionDenied if someone but this user or root could have
  // written it. Unless it `may_be_public`, no others can read it afterwards.
  absl::StatusOr<FileDescriptor> Open(const Digest& key,
                                      bool may_be_public) const;

  // With `bytes` set aside on the disk. It first removes the drafts of
  // processes that died, and the entries that were used longest ago.
  absl::StatusOr<std::unique_ptr<Draft>> NewDraft(uint64_t bytes,
                                                  bool is_public) const;
  // At once, and in place of any entry for `key`.
  absl::Status Publish(const Draft& draft, const Digest& key) const;

  std::string path;  // Empty for no cache.
  uint64_t max_bytes = uint64_t{16} << 30;
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_CACHE_FOLDER_H_
