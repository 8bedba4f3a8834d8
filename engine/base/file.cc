#include "engine/base/file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "engine/base/status.h"

namespace inferry {

absl::StatusOr<uint64_t> FileSize(const std::string& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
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
  const auto relative = std::filesystem::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    return Invalid("\"", name, "\" must name a file inside the model's folder");
  }
  return (std::filesystem::path(folder) / relative).string();
}

}  // namespace inferry
