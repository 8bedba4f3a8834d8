#include "engine/parallel/cpu_budget.h"

#include <sched.h>

#include <algorithm>

#include "engine/base/cgroup.h"

namespace inferry {

std::vector<int> AllowedCpus() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int CpuBudget() {
  const auto cores = static_cast<int>(AllowedCpus().size());
  return std::max(std::min(cores, ReadCgroupLimits().cores.value_or(cores)), 1);
}

}  // namespace inferry
