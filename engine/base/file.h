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

// The size of the regular file at `path`, following symlinks.
absl::StatusOr<uint64_t> FileSize(const std::string& path);

// The bytes of a regular file. Refuses one longer than `max_bytes` unread.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     uint64_t max_bytes);

// Fills `into` from `offset` on. A file that ends early is an error.
absl::Status ReadFileRange(const std::string& path, uint64_t offset,
                           std::span<std::byte> into);

absl::Status WriteFile(const std::string& path, absl::string_view bytes);

// `folder`/`name`, for a name that a model's own files supply. Refuses an
// absolute name or one that climbs out with "..". Symlinks are left alone,
// because a Hugging Face cache is made of them.
absl::StatusOr<std::string> PathInside(const std::string& folder,
                                       const std::string& name);

}  // namespace inferry

#endif  // ENGINE_BASE_FILE_H_
