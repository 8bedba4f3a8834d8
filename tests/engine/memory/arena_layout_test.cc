#include "engine/memory/arena_layout.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "engine/memory/pages.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(ArenaLayout, KeepsLiveBlocksApartAndAligned) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<Lifetime> blocks;
    for (int step = 0; blocks.size() < 60;
         step += static_cast<int>(random() % 2)) {
      blocks.push_back({random() % 5 * (random() % 900), step,
                        step + static_cast<int>(random() % 8)});
    }
    const ArenaLayout layout = LayOutArena(blocks);
    const auto end = [&](size_t i) {
      return layout.offsets[i] + blocks[i].bytes;
    };
    for (size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(layout.offsets[i] % 64, 0);
      ASSERT_LE(end(i), layout.bytes);
      for (size_t j = 0; j < i; ++j) {
        ASSERT_TRUE(blocks[j].last_step < blocks[i].first_step ||
                    end(j) <= layout.offsets[i] || end(i) <= layout.offsets[j]);
      }
    }
  }
}

TEST(ArenaLayout, JoinsNeighbouringGaps) {
  const std::vector<Lifetime> blocks = {
      {128, 0, 0}, {128, 0, 0}, {64, 0, 1}, {256, 1, 1}};
  EXPECT_EQ(LayOutArena(blocks).bytes, 320);
}

TEST(AllocateWeights, GivesSeparateAlignedZeros) {
  std::vector<std::shared_ptr<std::byte>> blocks;
  for (const size_t bytes : {1, 100, 7 << 20, 7 << 20, 3 << 20, 9 << 20, 65}) {
    std::byte* block = blocks.emplace_back(*AllocateWeights(bytes)).get();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 64, 0);
    EXPECT_EQ(block[0] | block[bytes - 1], std::byte{0});
    std::memset(block, 1, bytes);
  }
}

// As when a small model is swapped again and again, beside one that stays.
TEST(AllocateWeights, KeepsOnlyTheHugePagesThatAreInUse) {
  constexpr size_t kBytes = 3000;  // No block covers a whole page.
  std::thread([] {
    const std::shared_ptr<std::byte> lasting = *AllocateWeights(kBytes);
    std::memset(lasting.get(), 7, kBytes);
    std::shared_ptr<std::byte> latest;
    for (size_t made = 0; made < 9 * kHugePageBytes / 2; made += kBytes) {
      latest = *AllocateWeights(kBytes);
      std::memset(latest.get(), 1, kBytes);
    }
    std::vector<unsigned char> between(3 * kHugePageBytes / getpagesize());
    ASSERT_EQ(mincore(lasting.get() + kHugePageBytes, 3 * kHugePageBytes,
                      between.data()),
              0);
    EXPECT_EQ(std::ranges::count(between, 0), std::ssize(between));
    EXPECT_EQ(lasting.get()[kBytes - 1], std::byte{7});
    EXPECT_EQ(latest.get()[0], std::byte{1});
  }).join();
}

}  // namespace
}  // namespace inferry
