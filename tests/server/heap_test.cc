#include "server/base/heap.h"

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <set>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

void* AlignedBlock(size_t alignment, size_t bytes) {
  void* block = nullptr;
  EXPECT_EQ(posix_memalign(&block, alignment, bytes), 0);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % alignment, 0);
  return block;
}

TEST(HeapTest, AlignsBlocksOfEverySize) {
  for (size_t alignment = 8; alignment <= 4096; alignment *= 2) {
    for (const size_t bytes : {1, 56, 57, 10'000, 1 << 20, 5 << 20}) {
      void* block = AlignedBlock(alignment, bytes);
      static_cast<volatile char*>(block)[bytes - 1] = 1;
      free(block);
    }
  }
}

TEST(HeapTest, AnAlignedBlockTakesTheHoleThatAnEqualOneLeft) {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
  GTEST_SKIP() << "a sanitizer has its own heap";
#endif
  void* none = nullptr;
  EXPECT_EQ(posix_memalign(&none, 24, 1), EINVAL);
  TrimOwnHeap();
  constexpr size_t kBytes = 10'000;
  std::vector<void*> blocks(1000);
  for (void*& block : blocks) block = AlignedBlock(64, kBytes);
  // And one that malloc offers first, though it is not aligned.
  std::vector<void*> plain;
  do {
    plain.push_back(malloc(kBytes + 1024));
    plain.push_back(malloc(kBytes + 40));
  } while (reinterpret_cast<uintptr_t>(plain.back()) % 64 == 0);
  plain.push_back(malloc(kBytes));
  free(std::exchange(plain[plain.size() - 2], nullptr));
  std::set<void*> holes;
  for (size_t i = 0; i < blocks.size(); i += 2) holes.insert(blocks[i]);
  for (void* hole : holes) free(hole);
  size_t reused = 0;
  for (size_t i = 0; i < blocks.size(); i += 2) {
    blocks[i] = AlignedBlock(64, kBytes);
    reused += holes.count(blocks[i]);
  }
  EXPECT_GT(reused, holes.size() * 3 / 4);
  for (void* block : blocks) free(block);
  for (void* block : plain) free(block);
}

}  // namespace
}  // namespace inferry
