// What follows the blocks of packed weights in a cache entry. It is no stored
// format: an entry's key covers the build that wrote it. Thread-safe.

#ifndef ENGINE_WEIGHTS_ENTRY_INDEX_H_
#define ENGINE_WEIGHTS_ENTRY_INDEX_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/digest.h"

namespace inferry {

struct EntryIndex {
  struct Block {
    Digest name;
    uint64_t bytes = 0;
    Digest checksum;
  };

  // The most that Write adds, for so many blocks and notes of usual lengths.
  static uint64_t BytesFor(size_t blocks);

  // DataLoss unless `file` ends with a whole index that was written for `key`,
  // and its blocks fill the rest. It does not check those.
  static absl::StatusOr<EntryIndex> Read(int file, const Digest& key);
  // After the blocks, where the file then ends.
  absl::Status Write(int file, const Digest& key) const;

  uint64_t BytesOfBlocks() const;

  std::vector<Block> blocks;  // They lie end to end, from the file's start.
  std::map<std::string, std::string> notes;
};

}  // namespace inferry

#endif  // ENGINE_WEIGHTS_ENTRY_INDEX_H_
