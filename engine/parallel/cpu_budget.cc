#include "engine/parallel/cpu_budget.h"

#include <sched.h>

#include <algorithm>

#include "engine/base/cgroup.h"

namespace inferry {

int CpuBudget() {
  cpu_set_t mask;
  const int cores =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  return std::max(std::min(cores, ReadCgroupLimits().cores.value_or(cores)), 1);
}

}  // namespace inferry
