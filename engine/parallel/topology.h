// Where a pool's threads go among NUMA nodes and cores. Thread-safe.

#ifndef ENGINE_PARALLEL_TOPOLOGY_H_
#define ENGINE_PARALLEL_TOPOLOGY_H_

#include <span>
#include <string>
#include <vector>

namespace inferry {

// The part of one NUMA node that the process may use.
struct NumaNode {
  bool operator==(const NumaNode&) const = default;

  std::vector<int> cpus;  // As Linux numbers hardware threads.
  int cores = 0;
};

// The nodes of `cpus`. What `root` does not tell is taken as one node of cores
// with one thread each.
std::vector<NumaNode> ReadNumaNodes(
    std::span<const int> cpus,
    const std::string& root = "/sys/devices/system/cpu");

// Threads that may form a team with each other.
struct Home {
  bool operator==(const Home&) const = default;

  int threads = 0;
  std::vector<int> cpus;  // To which they are bound. None leaves them free.
};

struct ThreadLayout {
  std::vector<Home> homes;
  int widest_team = 1;
};

// Threads that give a node a team on all of its cores are shared among the
// nodes, and bound to them. Fewer are left to the kernel, which knows what else
// runs there.
ThreadLayout PlaceThreads(int threads, std::span<const NumaNode> nodes);

}  // namespace inferry

#endif  // ENGINE_PARALLEL_TOPOLOGY_H_
