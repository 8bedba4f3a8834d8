#include "engine/parallel/cpu_budget.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_split.h"
#include "engine/tensor/shape.h"

namespace inferry {
namespace {

// No quota reads as "max" in v2 and as -1 in v1.
std::optional<int> QuotaAt(const std::filesystem::path& root,
                           const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(root / group / "cpu.max") >> quota >> period)) {
    std::ifstream(root / "cpu" / group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(root / "cpu" / group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(CeilDiv(quota, period));
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& root,
                                  const std::string& group) {
  std::optional<int> tightest;
  for (auto path = std::filesystem::path(group).relative_path();;
       path = path.parent_path()) {
    if (const std::optional<int> quota = QuotaAt(root, path)) {
      tightest = std::min(*quota, tightest.value_or(*quota));
    }
    if (path.empty()) return tightest;
  }
}

int CpuBudget() {
  cpu_set_t mask;
  int cores =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  std::ifstream groups("/proc/self/cgroup");
  // Each line is "id:controllers:path".
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    cores = std::min(
        cores, CgroupCpuQuota("/sys/fs/cgroup", fields.back()).value_or(cores));
  }
  return std::max(cores, 1);
}

}  // namespace inferry
