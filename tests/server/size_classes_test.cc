#include "server/base/size_classes.h"

#include <cstdint>
#include <set>

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(SizeClasses, AreFewAndAddAtMostAHalf) {
  std::set<size_t> classes;
  for (size_t bytes = 0; bytes < 2048; ++bytes) {
    const size_t rounded = RoundUpToSizeClass(bytes);
    ASSERT_GE(rounded, bytes);
    ASSERT_LE(rounded, bytes * 3 / 2 + kMallocHeaderBytes);
    if (bytes >= 300 && bytes <= 1000) classes.insert(rounded);
  }
  EXPECT_LE(classes.size(), 4);
  // Else posix_memalign's next block would not be aligned.
  for (const size_t bytes : classes)
    EXPECT_EQ((bytes + kMallocHeaderBytes) % 64, 0);
  EXPECT_EQ(RoundUpToSizeClass(SIZE_MAX), SIZE_MAX);
}

}  // namespace
}  // namespace inferry
