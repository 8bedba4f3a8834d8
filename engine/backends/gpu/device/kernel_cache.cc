#include "engine/backends/gpu/device/kernel_cache.h"

#include <cstdlib>
#include <random>
#include <system_error>
#include <utility>

#include "engine/backends/gpu/driver/dialect.h"
#include "engine/base/digest.h"
#include "engine/base/file.h"
#include "engine/base/status.h"

namespace inferry::gpu {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{64} << 20;
constexpr size_t kDigestLength = 32;

}  // namespace

std::string HexDigestOf(const std::string& bytes) {
  return Hasher().AddText(bytes).Finish().ToHex();
}

void PublishFile(const std::string& path, const std::string& bytes) {
  const std::string draft = absl::StrCat(path, ".", std::random_device()());
  std::error_code ignored;
  if (WriteFile(draft, bytes).ok())
    std::filesystem::rename(draft, path, ignored);
  std::filesystem::remove(draft, ignored);
}

std::filesystem::path KernelCacheFolder() {
  using Path = std::filesystem::path;
  if (const char* folder = std::getenv("INFERRY_KERNEL_CACHE")) return folder;
  const Path cache = UserCacheFolder();
  return cache.empty() ? cache : cache / "kernels";
}

absl::StatusOr<const Function*> KernelCache::FunctionFor(
    const std::string& source) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found = functions_.find(source);
    if (found != functions_.end()) return found->second.get();
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Function> function, LoadOrCompile(source));
  const std::scoped_lock lock(mutex_);
  return functions_.try_emplace(source, std::move(function))
      .first->second.get();
}

absl::StatusOr<std::unique_ptr<Function>> KernelCache::LoadOrCompile(
    const std::string& source) const {
  // A file is the binary, then a digest of it and of all that it was made from.
  const std::string key =
      absl::StrCat(device_.info().compiler, device_.info().group_size,
                   kCudaDialect, kOpenClDialect, source);
  const std::string stem = folder_ / HexDigestOf(key);
  if (!folder_.empty()) {
    const std::string file =
        ReadFile(stem + ".bin", kMaxFileBytes).value_or("");
    const std::string binary = file.substr(0, file.size() - kDigestLength);
    if (file == binary + HexDigestOf(key + binary)) {
      if (auto function = device_.Load(binary); function.ok()) return function;
    }
  }
  ASSIGN_OR_RETURN(const std::string binary, device_.Compile(source));
  if (!folder_.empty()) {
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    PublishFile(stem + ".c", source);
    PublishFile(stem + ".bin", binary + HexDigestOf(key + binary));
  }
  return device_.Load(binary);
}

}  // namespace inferry::gpu
