#include "engine/parallel/cpu_budget.h"

#include <sched.h>

#include <algorithm>

#include "engine/base/cgroup.h"

namespace inferry {

int CoresAllowed() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
}

int CpuBudget() {
  const int cores = CoresAllowed();
  return std::max(std::min(cores, ReadCgroupLimits().cores.value_or(cores)), 1);
}

}  // namespace inferry
