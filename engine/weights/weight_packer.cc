#include "engine/weights/weight_packer.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/memory/pages.h"
#include "engine/tensor/deferred.h"
#include "engine/weights/cache_entry.h"

namespace inferry {
namespace {

thread_local WeightPacker* current_packer = nullptr;

size_t Aligned(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + kTensorAlignment - 1) &
         -kTensorAlignment;
}

class MemoryBlockWriter final : public BlockWriter {
 public:
  explicit MemoryBlockWriter(std::span<std::byte> zeros) : rest_(zeros) {}

  absl::StatusOr<std::byte*> Next(size_t bytes) override {
    if (bytes > rest_.size())
      return absl::InternalError("packed weights outgrow their block");
    return std::exchange(rest_, rest_.subspan(bytes)).data();
  }

 private:
  std::span<std::byte> rest_;
};

// Gives the job's block memory of the process's own, and returns its writer.
absl::StatusOr<MemoryBlockWriter> Allocate(const PackingJob& job) {
  ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> zeros,
                   AllocateWeights(job.bytes));
  *job.block = {zeros, job.bytes};
  return MemoryBlockWriter({zeros.get(), job.bytes});
}

// So many that their working memory stays small beside the weights.
int MostThreadsFor(std::span<const PackingJob> jobs) {
  size_t allowance = size_t{64} << 20;
  size_t each = 1 << 20;
  for (const PackingJob& job : jobs) {
    allowance += job.bytes / 10;
    each = std::max(each, job.working_bytes);
  }
  return static_cast<int>(
      std::clamp<size_t>(allowance / each, 1, ThreadPool::kMaxThreads));
}

}  // namespace

WeightPacker::WeightPacker(CacheEntry* entry)
    : outer_(std::exchange(current_packer, this)), entry_(entry) {}

WeightPacker::~WeightPacker() { current_packer = outer_; }

absl::StatusOr<WeightPacker::Block> WeightPacker::Later(
    const std::string& layout, Tensor source, size_t bytes, Pack pack) {
  // A part as it is read, turned and scaled.
  constexpr size_t kCopies = 3;
  PackingJob job = {.bytes = Aligned(bytes),
                    .working_bytes = kCopies * std::min(source.byte_size(),
                                                        PartBytesOf(source)),
                    .block = std::make_shared<PackedBlock>()};
  if (current_packer != nullptr && current_packer->entry_ != nullptr)
    job.name = Hasher().AddText(layout).Add(DigestOf(source)).Finish();
  if (current_packer != nullptr && source.deferred() != nullptr)
    current_packer->streamed_bytes_ += job.bytes;
  job.write = std::bind_front(std::move(pack), std::move(source));
  if (current_packer != nullptr)
    return current_packer->jobs_.emplace_back(std::move(job)).block;
  ASSIGN_OR_RETURN(MemoryBlockWriter writer, Allocate(job));
  RETURN_IF_ERROR(job.write(writer));
  return job.block;
}

absl::StatusOr<WeightPacker::Block> WeightPacker::Now(
    absl::FunctionRef<Digest()> name,
    absl::FunctionRef<absl::StatusOr<std::vector<std::byte>>()> pack) {
  const CacheEntry* const entry =
      current_packer != nullptr ? current_packer->entry_ : nullptr;
  const Digest own = entry != nullptr ? name() : Digest();
  auto block = std::make_shared<PackedBlock>();
  if (entry != nullptr) *block = entry->Find(own).value_or(PackedBlock());
  if (block->data == nullptr) {
    ASSIGN_OR_RETURN(const std::vector<std::byte> packed, pack());
    ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> memory,
                     AllocateWeights(packed.size()));
    std::ranges::copy(packed, memory.get());
    *block = {memory, Aligned(packed.size())};
  }
  if (entry == nullptr) return block;
  const auto copy = [block](BlockWriter& writer) {
    ASSIGN_OR_RETURN(std::byte* const to, writer.Next(block->bytes));
    std::copy_n(block->data.get(), block->bytes, to);
    return absl::OkStatus();
  };
  current_packer->jobs_.push_back(
      {own, block->bytes, block->bytes, copy, block});
  return block;
}

absl::Status WeightPacker::Finish(LoadThreads threads) {
  std::vector<PackingJob> jobs = std::exchange(jobs_, {});
  threads.width = std::min(threads.width, MostThreadsFor(jobs));
  if (entry_ != nullptr) {
    ASSIGN_OR_RETURN(const bool is_provided, entry_->Provide(jobs, threads));
    if (is_provided) return absl::OkStatus();
  }
  std::erase_if(
      jobs, [](const PackingJob& job) { return job.block->data != nullptr; });
  RETURN_IF_ERROR(CheckCouldFit(MemoryKind::kWeights, streamed_bytes_));
  // A source that is in memory goes before the next block is reserved. The
  // ledger knows only the calling thread as the load's.
  constexpr size_t kRoundBytes = size_t{32} << 20;
  for (std::span rest(jobs); !rest.empty();) {
    std::vector<MemoryBlockWriter> writers;
    for (size_t bytes = 0;
         writers.size() < rest.size() &&
         (bytes < kRoundBytes || std::ssize(writers) < threads.width);) {
      bytes += rest[writers.size()].bytes;
      ASSIGN_OR_RETURN(const MemoryBlockWriter writer,
                       Allocate(rest[writers.size()]));
      writers.push_back(writer);
    }
    RETURN_IF_ERROR(threads.ForEach(writers.size(), [&](size_t i) {
      return std::exchange(rest[i].write, nullptr)(writers[i]);
    }));
    rest = rest.subspan(writers.size());
  }
  return absl::OkStatus();
}

}  // namespace inferry
