#include "engine/parallel/topology.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

// A CPU's folder holds a link such as "node1".
std::string NodeOf(const fs::path& cpu) {
  std::error_code error;
  for (fs::directory_iterator entry(cpu, error), end; entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.starts_with("node")) return name;
  }
  return "";
}

// A team takes one thread of each core, and the kernel wakes threads on idle
// cores first. With very few cores, their second threads are worth having.
int TeamSizeOn(const NumaNode& node) {
  constexpr int kManyCores = 4;
  return node.cores >= kManyCores ? node.cores
                                  : static_cast<int>(node.cpus.size());
}

}  // namespace

std::vector<NumaNode> ReadNumaNodes(std::span<const int> cpus,
                                    const std::string& root) {
  std::map<std::string, NumaNode> by_name;
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const fs::path folder = absl::StrCat(root, "/cpu", cpu);
    std::string siblings = absl::StrCat(cpu);
    std::ifstream(folder / "topology/thread_siblings_list") >> siblings;
    NumaNode& node = by_name[NodeOf(folder)];
    node.cpus.push_back(cpu);
    if (cores.insert(siblings).second) ++node.cores;
  }
  std::vector<NumaNode> nodes;
  nodes.reserve(by_name.size());
  for (const auto& [name, node] : by_name) nodes.push_back(node);
  return nodes;
}

ThreadLayout PlaceThreads(int threads, std::span<const NumaNode> nodes) {
  int largest = 0;
  int cpus = 0;
  for (const NumaNode& node : nodes) {
    largest = std::max(largest, TeamSizeOn(node));
    cpus += static_cast<int>(node.cpus.size());
  }
  if (nodes.empty() || threads <= largest) return {{{threads}}, threads};
  ThreadLayout unbound = {{{threads}}, largest};
  if (nodes.size() == 1) return unbound;
  ThreadLayout layout;
  int before = 0;
  for (const NumaNode& node : nodes) {
    const int through = before + static_cast<int>(node.cpus.size());
    const int share = threads * through / cpus - threads * before / cpus;
    before = through;
    if (share == 0) continue;
    layout.homes.push_back({share, node.cpus});
    layout.widest_team =
        std::max(layout.widest_team, std::min(share, TeamSizeOn(node)));
  }
  return layout.widest_team == largest ? layout : unbound;
}

}  // namespace inferry
