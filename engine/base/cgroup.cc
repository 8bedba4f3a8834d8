#include "engine/base/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_split.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

template <typename T>
void Tighten(std::optional<T>& limit, T value) {
  limit = std::min(value, limit.value_or(value));
}

// No limit reads as "max" in v2, and in v1 as -1 or a huge number.
void ReadGroup(const fs::path& group, CgroupLimits& limits) {
  for (const char* name :
       {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (size_t bytes = 0; std::ifstream(group / name) >> bytes)
      Tighten(limits.memory_bytes, bytes);
  }
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    Tighten(limits.cores, static_cast<int>((quota + period - 1) / period));
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root,
                              const std::string& membership) {
  CgroupLimits limits;
  std::ifstream lines(membership);
  // Each line is "id:controllers:path". A v1 tree is found under the name of
  // each of its controllers, and v2 names none.
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (const absl::string_view tree : absl::StrSplit(fields[1], ',')) {
      if (!tree.empty() && tree != "cpu" && tree != "memory") continue;
      for (fs::path path = fs::path(fields[2]).relative_path();;
           path = path.parent_path()) {
        ReadGroup(fs::path(root) / std::string(tree) / path, limits);
        if (path.empty()) break;
      }
    }
  }
  return limits;
}

size_t MemoryLimit() {
  return std::min<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                          ReadCgroupLimits().memory_bytes.value_or(SIZE_MAX));
}

}  // namespace inferry
