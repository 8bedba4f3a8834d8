// How many cores this process may use. Thread-safe.

#ifndef ENGINE_PARALLEL_CPU_BUDGET_H_
#define ENGINE_PARALLEL_CPU_BUDGET_H_

#include <vector>

namespace inferry {

// The hardware threads in the affinity mask.
std::vector<int> AllowedCpus();

// The smaller of their number and the cgroup quota, and at least 1.
int CpuBudget();

}  // namespace inferry

#endif  // ENGINE_PARALLEL_CPU_BUDGET_H_
