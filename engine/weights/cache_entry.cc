#include "engine/weights/cache_entry.h"

#include <set>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/memory/pages.h"
#include "engine/weights/build_id.h"

namespace inferry {
namespace {

// Writes a block into a file, and hashes it on the way.
class FileBlockWriter final : public BlockWriter {
 public:
  FileBlockWriter(int file, uint64_t offset, uint64_t bytes)
      : file_(file), offset_(offset), end_(offset + bytes) {}

  // Whether the file was at fault.
  const absl::Status& write_error() const { return write_error_; }

  absl::StatusOr<std::byte*> Next(size_t bytes) override {
    constexpr size_t kBufferBytes = 256 << 10;
    if (buffer_.size() + bytes > kBufferBytes) RETURN_IF_ERROR(Flush());
    if (bytes > end_ - offset_ - buffer_.size())
      return absl::InternalError("packed weights outgrow their block");
    buffer_.resize(buffer_.size() + bytes);
    return buffer_.data() + buffer_.size() - bytes;
  }

  // Pads the block, and returns its checksum.
  absl::StatusOr<Digest> Finish() {
    buffer_.resize(end_ - offset_);
    RETURN_IF_ERROR(Flush());
    return hasher_.Finish();
  }

 private:
  absl::Status Flush() {
    hasher_.AddBytes(buffer_);
    write_error_.Update(WriteAt(file_, offset_, buffer_));
    offset_ += buffer_.size();
    buffer_.clear();
    return write_error_;
  }

  const int file_;
  uint64_t offset_;
  const uint64_t end_;
  std::vector<std::byte> buffer_;
  Hasher hasher_;
  absl::Status write_error_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CacheEntry>> CacheEntry::Open(
    const CacheFolder& folder, const ModelSources& sources,
    const std::string& settings, const LoadThreads& threads) {
  std::unique_ptr<CacheEntry> entry(new CacheEntry(folder, sources));
  ASSIGN_OR_RETURN(entry->contents_, sources.DigestContents(threads));
  entry->key_ = Hasher()
                    .AddText(EngineBuildId())
                    .AddText(settings)
                    .Add(entry->contents_)
                    .Finish();
  absl::Status status = entry->TryExisting(threads);
  RETURN_IF_ERROR(Checkpoint());
  if (absl::IsResourceExhausted(status)) return status;
  entry->is_reused_ = status.ok();
  if (status.ok()) return entry;
  entry->Forget();
  if (!absl::IsNotFound(status)) entry->rejection_ = status;
  return entry;
}

absl::Status CacheEntry::TryExisting(const LoadThreads& threads) {
  ASSIGN_OR_RETURN(const FileDescriptor file,
                   folder_.Open(key_, sources_.ArePublic()));
  ASSIGN_OR_RETURN(index_, EntryIndex::Read(file.get(), key_));
  ASSIGN_OR_RETURN(Reservation reservation,
                   ReserveMemory(MemoryKind::kWeights, index_.BytesOfBlocks()));
  RETURN_IF_ERROR(Map(file.get(), std::move(reservation)));
  return CheckBlocks(threads);
}

absl::Status CacheEntry::Map(int file, Reservation reservation) {
  const size_t bytes = reservation.bytes();
  ASSIGN_OR_RETURN(const std::shared_ptr<const std::byte> all,
                   MapWeights(file, std::move(reservation)));
  uint64_t offset = 0;
  for (const EntryIndex::Block& block : index_.blocks) {
    if (offset == bytes) break;
    blocks_[block.name] = {{all, all.get() + offset}, block.bytes};
    offset += block.bytes;
  }
  return absl::OkStatus();
}

absl::Status CacheEntry::CheckBlocks(const LoadThreads& threads) const {
  return threads.ForEach(index_.blocks.size(), [&](size_t i) {
    const PackedBlock& block = blocks_.at(index_.blocks[i].name);
    return Digest::Of({block.data.get(), block.bytes}) ==
                   index_.blocks[i].checksum
               ? absl::OkStatus()
               : absl::DataLossError("it is damaged");
  });
}

void CacheEntry::Forget() {
  is_reused_ = false;
  index_ = {};
  blocks_.clear();
  draft_ = nullptr;
}

std::optional<PackedBlock> CacheEntry::Find(const Digest& name) const {
  const auto found = blocks_.find(name);
  return found != blocks_.end() ? std::optional(found->second) : std::nullopt;
}

absl::StatusOr<bool> CacheEntry::Provide(std::span<const PackingJob> jobs,
                                         const LoadThreads& threads) {
  const auto has = [&](const PackingJob& job) {
    return Find(job.name).value_or(PackedBlock()).bytes == job.bytes;
  };
  if (!is_reused_ || !std::ranges::all_of(jobs, has)) {
    Forget();
    // Those that are in memory already come last, and are written but not
    // mapped.
    std::vector<const PackingJob*> distinct;
    std::vector<uint64_t> offsets = {0};
    uint64_t mapped_bytes = 0;
    for (std::set<Digest> seen; const bool is_mapped : {true, false}) {
      for (const PackingJob& job : jobs) {
        if ((job.block->data == nullptr) != is_mapped ||
            !seen.insert(job.name).second)
          continue;
        distinct.push_back(&job);
        index_.blocks.push_back({job.name, job.bytes});
        offsets.push_back(offsets.back() + job.bytes);
      }
      if (is_mapped) mapped_bytes = offsets.back();
    }
    ASSIGN_OR_RETURN(Reservation reservation,
                     ReserveMemory(MemoryKind::kWeights, mapped_bytes));
    problem_ = [&] {
      ASSIGN_OR_RETURN(
          draft_, folder_.NewDraft(
                      offsets.back() + EntryIndex::BytesFor(distinct.size()),
                      sources_.ArePublic()));
      // Before it is written, for then the system gives it huge pages.
      return Map(draft_->file(), std::move(reservation));
    }();
    std::mutex mutex;
    const auto write = [&](size_t i) {
      FileBlockWriter writer(draft_->file(), offsets[i], distinct[i]->bytes);
      const absl::Status status = distinct[i]->write(writer);
      const absl::StatusOr<Digest> checksum =
          status.ok() ? writer.Finish() : status;
      index_.blocks[i].checksum = checksum.value_or(Digest());
      const std::scoped_lock lock(mutex);
      problem_.Update(writer.write_error());
      return checksum.status();
    };
    const absl::Status written =
        problem_.ok() ? threads.ForEach(distinct.size(), write) : problem_;
    if (!written.ok()) Forget();
    if (!problem_.ok()) return false;
    RETURN_IF_ERROR(written);
  }
  for (const PackingJob& job : jobs) {
    if (job.block->data == nullptr) *job.block = blocks_.at(job.name);
  }
  return true;
}

const std::string* CacheEntry::FindNote(const std::string& name) const {
  const auto found = index_.notes.find(name);
  return found != index_.notes.end() ? &found->second : nullptr;
}

absl::Status CacheEntry::Publish(const LoadThreads& threads) {
  const std::unique_ptr draft = std::move(draft_);
  if (draft == nullptr) return absl::OkStatus();
  // A file can be rewritten and keep its size and time.
  ASSIGN_OR_RETURN(const Digest contents, sources_.DigestContents(threads));
  if (contents != contents_)
    return absl::AbortedError("its files changed while they were read");
  problem_ = index_.Write(draft->file(), key_);
  if (problem_.ok()) problem_ = folder_.Publish(*draft, key_);
  return absl::OkStatus();
}

}  // namespace inferry
