#include "engine/weights/entry_index.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "engine/base/descriptor.h"
#include "engine/base/file.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

class EntryIndexTest : public testing::Test {
 protected:
  static constexpr Digest kKey = {1, 2};
  static constexpr off_t kBlockBytes = 192;

  EntryIndexTest() { EXPECT_TRUE(index.Write(file.get(), kKey).ok()); }

  off_t Size() const { return lseek(file.get(), 0, SEEK_END); }
  void Flip(off_t place, std::byte bits) const {
    std::array<std::byte, 1> one = {};
    ASSERT_TRUE(ReadAt(file.get(), place, one).ok());
    one[0] ^= bits;
    ASSERT_TRUE(WriteAt(file.get(), place, one).ok());
  }
  bool Reads() const { return EntryIndex::Read(file.get(), kKey).ok(); }

  const FileDescriptor file{memfd_create("entry", 0)};
  EntryIndex index = {{{{3, 4}, 64, {5, 6}}, {{7, 8}, 128, {9, 10}}},
                      {{"note", "not UTF-8: \xff"}}};
};

TEST_F(EntryIndexTest, ComesBackOnlyForItsKey) {
  const absl::StatusOr<EntryIndex> read = EntryIndex::Read(file.get(), kKey);
  ASSERT_TRUE(read.ok());
  EXPECT_EQ(read->notes, index.notes);
  EXPECT_EQ(read->blocks.at(1).checksum, (Digest{9, 10}));
  EXPECT_EQ(read->BytesOfBlocks(), kBlockBytes);
  EXPECT_FALSE(EntryIndex::Read(file.get(), {1, 3}).ok());
}

TEST_F(EntryIndexTest, RefusesEachFlippedBitAndEachOtherLength) {
  const off_t size = Size();
  for (off_t place = kBlockBytes; place < size; ++place) {
    for (int bit = 0; bit < 8; ++bit) {
      Flip(place, std::byte{1} << bit);
      ASSERT_FALSE(Reads()) << place;
      Flip(place, std::byte{1} << bit);
    }
  }
  ASSERT_TRUE(Reads());
  for (off_t length = size + 64; length >= 0; --length) {
    ASSERT_EQ(ftruncate(file.get(), length), 0);
    ASSERT_EQ(Reads(), length == size) << length;
  }
}

}  // namespace
}  // namespace inferry
