// An input is a cache entry less its checksum. The target adds that, since no
// mutation would keep it.

#include <fcntl.h>

#include <array>
#include <cstring>

#include "engine/base/descriptor.h"
#include "engine/weights/entry_index.h"
#include "tests/fuzz/support/exercise.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"

namespace inferry::fuzz {
namespace {

// For the key Digest(). Zeros where the last two words do not fit the entry.
Digest ChecksumOfIndex(std::span<const std::byte> entry) {
  std::array<uint64_t, 2> counts = {};
  if (entry.size() < sizeof(counts)) return {};
  std::memcpy(counts.data(), entry.last(sizeof(counts)).data(), sizeof(counts));
  entry = entry.first(entry.size() - sizeof(counts));
  const auto [blocks, note_bytes] = counts;
  if (note_bytes > entry.size() ||
      blocks > (entry.size() - note_bytes) / sizeof(EntryIndex::Block))
    return {};
  const auto index =
      entry.last(blocks * sizeof(EntryIndex::Block) + note_bytes);
  return Hasher().Add(Digest()).Add(blocks).AddBytes(index).Finish();
}

}  // namespace
}  // namespace inferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const inferry::Digest checksum =
      inferry::fuzz::ChecksumOfIndex(std::as_bytes(std::span(data, size)));
  std::string entry(data, data + size);
  entry.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  const inferry::fuzz::Folder folder({{"entry", entry}});
  const inferry::FileDescriptor file(
      open((folder.path() / "entry").c_str(), O_RDONLY | O_CLOEXEC));
  // Any refusal will do, for the entry is then made again.
  const auto index = inferry::EntryIndex::Read(file.get(), {});
  inferry::fuzz::Require(!index.ok() || index->BytesOfBlocks() < size,
                         "an entry's blocks lie inside it");
  return 0;
}
