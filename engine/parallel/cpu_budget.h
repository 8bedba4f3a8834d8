// How many cores this process may use. Thread-safe.

#ifndef ENGINE_PARALLEL_CPU_BUDGET_H_
#define ENGINE_PARALLEL_CPU_BUDGET_H_

#include <optional>
#include <string>

namespace inferry {

// The smaller of the affinity mask and the cgroup quota, and at least 1.
int CpuBudget();

// The tightest CPU quota, rounded up to whole cores, on the cgroup `group` or
// any above it, in a v1 or v2 tree mounted at `root`. Empty if there is none.
std::optional<int> CgroupCpuQuota(const std::string& root,
                                  const std::string& group);

}  // namespace inferry

#endif  // ENGINE_PARALLEL_CPU_BUDGET_H_
