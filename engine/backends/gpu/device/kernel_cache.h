// A device's compiled kernels, in memory and on disk.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_KERNEL_CACHE_H_
#define ENGINE_BACKENDS_GPU_DEVICE_KERNEL_CACHE_H_

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu {

// $INFERRY_KERNEL_CACHE, or inferry/kernels in the user's cache folder. Empty
// if there is neither.
std::filesystem::path KernelCacheFolder();

// These two are for that folder's files.
std::string HexDigestOf(const std::string& bytes);
// Other processes see the whole file or none of it.
void PublishFile(const std::string& path, const std::string& bytes);

// Each kernel is two files: NAME.c, its source for people to read, and
// NAME.bin. A folder that cannot be written, or a damaged file, only costs
// compiling again. Thread-safe, and processes may share the folder.
class KernelCache {
 public:
  KernelCache(Device& device, std::filesystem::path folder)
      : device_(device), folder_(std::move(folder)) {}

  // Lives as long as the cache. Sources do not hold sizes, so they are few.
  absl::StatusOr<const Function*> FunctionFor(const std::string& source);

 private:
  absl::StatusOr<std::unique_ptr<Function>> LoadOrCompile(
      const std::string& source) const;

  Device& device_;
  const std::filesystem::path folder_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::unique_ptr<Function>> functions_;
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_KERNEL_CACHE_H_
