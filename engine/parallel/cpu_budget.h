// How many cores this process may use. Thread-safe.

#ifndef ENGINE_PARALLEL_CPU_BUDGET_H_
#define ENGINE_PARALLEL_CPU_BUDGET_H_

namespace inferry {

// Those of the affinity mask: how many threads can run at one time.
int CoresAllowed();

// The smaller of that and the cgroup quota, and at least 1.
int CpuBudget();

}  // namespace inferry

#endif  // ENGINE_PARALLEL_CPU_BUDGET_H_
