#include "engine/base/cgroup.h"

#include <filesystem>
#include <fstream>

#include "gtest/gtest.h"

namespace inferry {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const char* path, const char* text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  CgroupLimits LimitsOf(const char* membership) const {
    Write("membership", membership);
    return ReadCgroupLimits(root_, root_ / "membership");
  }

 private:
  const std::filesystem::path root_ =
      testing::TempDir() + "inferry_cgroups_" +
      testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(CgroupTest, TakesTheTightestMemoryLimitOfEitherVersion) {
  Write("pod/memory.max", "2000\n");
  Write("pod/app/memory.max", "max\n");
  Write("pod/app/memory.high", "max\n");
  Write("memory/old/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(LimitsOf("0::/pod/app\n").memory_bytes, 2000);
  EXPECT_EQ(LimitsOf("5:cpu:/pod\n4:memory:/old\n0::/\n").memory_bytes, 3000);
  EXPECT_EQ(LimitsOf("0::/elsewhere\n").memory_bytes, std::nullopt);
  Write("pod/app/memory.high", "1500\n");
  EXPECT_EQ(LimitsOf("0::/pod/app\n").memory_bytes, 1500);
}

TEST_F(CgroupTest, TakesTheTightestCpuQuotaOfEitherVersion) {
  Write("pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(LimitsOf("0::/pod/app\n").cores, std::nullopt);
  Write("cpu.max", "800000 100000\n");
  Write("pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(LimitsOf("0::/pod/app\n").cores, 3);
  Write("cpu/old/cpu.cfs_quota_us", "-1\n");
  Write("cpu/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(LimitsOf("2:cpu,cpuacct:/old\n").cores, std::nullopt);
  Write("cpu/old/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(LimitsOf("2:cpu,cpuacct:/old\n").cores, 2);
}

}  // namespace
}  // namespace inferry
