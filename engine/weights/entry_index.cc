#include "engine/weights/entry_index.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <span>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/tensor/tensor.h"

namespace inferry {
namespace {

constexpr uint64_t kMostNoteBytes = 16 << 10;
constexpr uint64_t kMostBlocks = 1 << 22;

// The file ends with the blocks' table, the notes as CBOR, and this.
struct Trailer {
  uint64_t blocks = 0;
  uint64_t note_bytes = 0;
  Digest checksum;
};

Digest ChecksumOf(const Digest& key,
                  const std::vector<EntryIndex::Block>& blocks,
                  std::span<const uint8_t> notes) {
  return Hasher()
      .Add(key)
      .AddList(blocks)
      .AddBytes(std::as_bytes(notes))
      .Finish();
}

absl::Status Damaged() {
  return absl::DataLossError("it is damaged or truncated");
}

}  // namespace

uint64_t EntryIndex::BytesFor(size_t blocks) {
  return blocks * sizeof(Block) + kMostNoteBytes + sizeof(Trailer);
}

uint64_t EntryIndex::BytesOfBlocks() const {
  uint64_t bytes = 0;
  for (const Block& block : blocks) bytes += block.bytes;
  return bytes;
}

absl::StatusOr<EntryIndex> EntryIndex::Read(int file, const Digest& key) {
  struct stat status = {};
  if (fstat(file, &status) != 0)
    return absl::ErrnoToStatus(errno, "cannot read it");
  uint64_t left = status.st_size;
  const auto take_last = [&](auto items) {
    if (items.size_bytes() > left) return Damaged();
    left -= items.size_bytes();
    return ReadAt(file, left, std::as_writable_bytes(items));
  };
  Trailer trailer;
  RETURN_IF_ERROR(take_last(std::span(&trailer, 1)));
  if (trailer.note_bytes > kMostNoteBytes ||
      trailer.blocks > std::min(kMostBlocks, left / sizeof(Block)))
    return Damaged();
  EntryIndex index = {std::vector<Block>(trailer.blocks)};
  std::vector<uint8_t> notes(trailer.note_bytes);
  RETURN_IF_ERROR(take_last(std::span(notes)));
  RETURN_IF_ERROR(take_last(std::span(index.blocks)));
  if (trailer.checksum != ChecksumOf(key, index.blocks, notes))
    return Damaged();
  for (const Block& block : index.blocks) {
    if (block.bytes > left || block.bytes % kTensorAlignment != 0)
      return Damaged();
    left -= block.bytes;
  }
  if (left != 0) return Damaged();
  return CatchExceptions([&]() -> absl::StatusOr<EntryIndex> {
    nlohmann::json::from_cbor(notes).get_to(index.notes);
    return std::move(index);
  });
}

absl::Status EntryIndex::Write(int file, const Digest& key) const {
  const std::vector<uint8_t> encoded = nlohmann::json::to_cbor(notes);
  if (encoded.size() > kMostNoteBytes || blocks.size() > kMostBlocks)
    return absl::FailedPreconditionError("the entry's index is too long");
  const Trailer trailer = {blocks.size(), encoded.size(),
                           ChecksumOf(key, blocks, encoded)};
  uint64_t end = BytesOfBlocks();
  for (const std::span<const std::byte> part :
       {std::as_bytes(std::span(blocks)), std::as_bytes(std::span(encoded)),
        std::span<const std::byte>(std::as_bytes(std::span(&trailer, 1)))}) {
    RETURN_IF_ERROR(WriteAt(file, end, part));
    end += part.size();
  }
  return ftruncate(file, static_cast<off_t>(end)) == 0
             ? absl::OkStatus()
             : absl::ErrnoToStatus(errno, "cannot write it");
}

}  // namespace inferry
