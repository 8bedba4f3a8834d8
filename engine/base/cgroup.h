// The limits that control groups set on a process. Thread-safe.

#ifndef ENGINE_BASE_CGROUP_H_
#define ENGINE_BASE_CGROUP_H_

#include <cstddef>
#include <optional>
#include <string>

namespace inferry {

// Each is the tightest on the process's groups and on those above them.
struct CgroupLimits {
  std::optional<int> cores;  // Rounded up.
  // Where the kernel kills the process or, by memory.high, throttles it.
  std::optional<size_t> memory_bytes;
};

// For the groups in the file `membership`, in the v1 or v2 trees at `root`.
CgroupLimits ReadCgroupLimits(
    const std::string& root = "/sys/fs/cgroup",
    const std::string& membership = "/proc/self/cgroup");

// The smaller of the machine's memory and the cgroups' limit.
size_t MemoryLimit();

}  // namespace inferry

#endif  // ENGINE_BASE_CGROUP_H_
