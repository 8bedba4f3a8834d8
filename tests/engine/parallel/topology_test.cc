#include "engine/parallel/topology.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

NumaNode NodeOfCores(int first, int cores, int threads_each) {
  std::vector<int> cpus(static_cast<size_t>(cores) * threads_each);
  std::iota(cpus.begin(), cpus.end(), first);
  return {cpus, cores};
}

TEST(ReadNumaNodes, CountsTheCoresOfTheAllowedCpusInEachNode) {
  namespace fs = std::filesystem;
  const std::string root =
      absl::StrCat(testing::TempDir(), "inferry-cpus-", getpid());
  // Two nodes of two cores, whose second threads are numbered last.
  for (int cpu = 0; cpu < 8; ++cpu) {
    const fs::path folder = absl::StrCat(root, "/cpu", cpu);
    fs::create_directories(folder / "topology");
    fs::create_directory(folder / absl::StrCat("node", cpu % 4 / 2));
    std::ofstream(folder / "topology/thread_siblings_list")
        << cpu % 4 << "," << cpu % 4 + 4 << "\n";
  }
  const std::vector<int> allowed = {0, 1, 3, 4, 7};
  EXPECT_EQ(ReadNumaNodes(allowed, root),
            (std::vector<NumaNode>{{{0, 1, 4}, 2}, {{3, 7}, 1}}));
  fs::remove_all(root);
  EXPECT_EQ(ReadNumaNodes(allowed, root),
            (std::vector<NumaNode>{{allowed, 5}}));
}

TEST(PlaceThreads, KeepsATeamToTheWholeCoresOfANode) {
  const std::vector one = {NodeOfCores(0, 16, 2)};
  EXPECT_EQ(PlaceThreads(32, one).widest_team, 16);
  EXPECT_EQ(PlaceThreads(32, one).homes, std::vector<Home>{{32}});
  EXPECT_EQ(PlaceThreads(64, std::vector{NodeOfCores(0, 1, 2)}).widest_team, 2);

  const std::vector two = {NodeOfCores(0, 16, 2), NodeOfCores(32, 8, 2)};
  EXPECT_EQ(PlaceThreads(12, two).homes, std::vector<Home>{{12}});
  EXPECT_EQ(PlaceThreads(12, two).widest_team, 12);
  EXPECT_EQ(PlaceThreads(48, two).homes,
            (std::vector<Home>{{32, two[0].cpus}, {16, two[1].cpus}}));
  EXPECT_EQ(PlaceThreads(48, two).widest_team, 16);
}

TEST(PlaceThreads, NeverNarrowsATeamForMoreThreads) {
  std::vector<NumaNode> nodes(8);
  for (int i = 0; i < 8; ++i) nodes[i] = NodeOfCores(16 * i, 8, 2);
  for (int threads = 1; threads <= 200; ++threads)
    EXPECT_EQ(PlaceThreads(threads, nodes).widest_team, std::min(threads, 8));
  EXPECT_EQ(PlaceThreads(16, nodes).homes.size(), 1);
  EXPECT_EQ(PlaceThreads(64, nodes).homes.size(), 8);
}

}  // namespace
}  // namespace inferry
