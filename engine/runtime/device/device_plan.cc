#include "engine/runtime/device/device_plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/backends/index.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/runtime/aliases.h"
#include "engine/runtime/device/box_sieve.h"
#include "engine/runtime/device/enqueue.h"
#include "engine/runtime/device/pictures.h"

namespace inferry {
namespace {

// The device takes one piece of an input while the next is staged.
constexpr size_t kPieceBytes = size_t{4} << 20;
constexpr size_t kBytesPerThread = size_t{512} << 10;

// What is enqueued runs to its end, so a stop waits about this long.
constexpr std::chrono::milliseconds kPieceTime(20);
// The operations that a slow GPU does in that time.
constexpr double kUntimedPieceWork = 2e9;

void CopyInParallel(const std::byte* from, std::byte* to, size_t bytes,
                    ThreadPool& pool) {
  pool.ParallelFor(CeilDiv(bytes, kBytesPerThread), pool.size(),
                   [&](int64_t i) {
                     const size_t start = i * kBytesPerThread;
                     std::memcpy(to + start, from + start,
                                 std::min(kBytesPerThread, bytes - start));
                   });
}

struct SiftedResult {
  size_t index;  // Among the plan's results.
  BoxSieve sieve;
};

std::optional<SiftedResult> SiftedResultOf(const Plan& plan, gpu::Gpu& gpu,
                                           const BoxFilter& filter) {
  const Plan::Export& own = plan.exports()[filter.output];
  const auto shares_result = [&](const Plan::Export& other) {
    return other.place.kind == Plan::Place::kResult &&
           other.place.index == own.place.index;
  };
  if (!shares_result(own) ||
      std::ranges::count_if(plan.exports(), shares_result) > 1)
    return std::nullopt;
  const std::optional<BoxSieve> sieve = BoxSieve::For(
      gpu, filter, {plan.results()[own.place.index].dtype, own.shape});
  if (!sieve) return std::nullopt;
  return SiftedResult{own.place.index, *sieve};
}

}  // namespace

// One run, on the lane that it holds.
class DevicePlan::Pass {
 public:
  Pass(const DevicePlan& layout, const Plan& plan, gpu::Lane& lane,
       ThreadPool& pool)
      : layout_(layout),
        plan_(plan),
        lane_(lane),
        stream_(*lane.stream),
        pool_(pool) {}

  // Fills the results and the arena with what is NaN in every float type.
  absl::Status Scrub() {
    const size_t start = layout_.faults_end_;
    const std::vector<std::byte> junk(
        std::min(kPieceBytes, layout_.scratch_ - start), std::byte{0xff});
    absl::Status status;
    for (size_t at = start; at < layout_.scratch_ && status.ok();
         at += junk.size()) {
      status = stream_.Upload(junk.data(), At(at),
                              std::min(junk.size(), layout_.scratch_ - at));
    }
    status.Update(stream_.Finish());
    return status;
  }

  absl::Status Upload(std::span<const Tensor> imports) {
    for (int i = 0; i < std::ssize(imports); ++i) {
      const Tensor& tensor = imports[i];
      const size_t at = layout_.imports_[i];
      const PictureInput* const pictures =
          layout_.segment_.PicturesIn(i, tensor);
      if (pictures == nullptr) {
        RETURN_IF_ERROR(Upload(tensor.bytes(), tensor.byte_size(), at, at));
        continue;
      }
      for (const auto [start, size] : UsedBytesOf(*pictures, tensor)) {
        RETURN_IF_ERROR(Upload(tensor.bytes() + start, size, at + start,
                               layout_.scratch_ + start));
      }
      const std::array buffers = {BufferAt(layout_.scratch_), BufferAt(at)};
      RETURN_IF_ERROR(Enqueue(layout_.draw_, buffers, 1, 0));
    }
    const size_t bytes = layout_.faults_end_ - layout_.faults_;
    if (bytes == 0) return absl::OkStatus();
    std::memset(Staged(layout_.faults_), 0, bytes);
    return stream_.Upload(Staged(layout_.faults_), At(layout_.faults_), bytes);
  }

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> imports,
                                          const RunOptions& options,
                                          const SiftedResult* sifted) {
    if (options.scrubs) RETURN_IF_ERROR(Scrub());
    RETURN_IF_ERROR(Upload(imports));
    RETURN_IF_ERROR(Checkpoint());
    Replay& replay = layout_.replays_[lane_.index];
    const auto start = stream_.Now();
    RETURN_IF_ERROR(RunSteps(replay, options.watcher));
    ASSIGN_OR_RETURN(std::vector<Tensor> results, Download(sifted));
    const auto time = stream_.Now() - start;
    replay.time = std::min(time, replay.time.value_or(time));
    return results;
  }

 private:
  absl::Status RunSteps(Replay& replay, const Watcher* watcher) {
    const size_t steps = std::max<size_t>(plan_.steps().size(), 1);
    const double wanted = replay.time
                              ? static_cast<double>(*replay.time / kPieceTime)
                              : plan_.work() / kUntimedPieceWork;
    auto pieces = static_cast<size_t>(
        std::clamp(wanted, 1.0, static_cast<double>(steps)));
    // A library may set itself up in its first call, which cannot be recorded.
    const bool has_run = replay.generation == lane_.generation;
    if (!has_run || replay.recordings.size() >= 2 * pieces)
      replay.recordings.clear();
    const bool may_replay =
        has_run && watcher == nullptr && !replay.cannot_record;
    if (may_replay && replay.recordings.empty())
      RETURN_IF_ERROR(Record(pieces, replay));
    const bool replays = may_replay && !replay.recordings.empty();
    if (replays) pieces = replay.recordings.size();
    for (size_t piece = 0; piece < pieces; ++piece) {
      if (piece > 0) {
        RETURN_IF_ERROR(stream_.Finish());
        RETURN_IF_ERROR(Checkpoint());
      }
      RETURN_IF_ERROR(replays ? replay.recordings[piece]->Enqueue(stream_)
                              : EnqueueSteps(piece, pieces, watcher));
    }
    replay.generation = lane_.generation;
    return absl::OkStatus();
  }

  // A recording only saves time: the steps can still run without one.
  absl::Status Record(size_t pieces, Replay& replay) {
    for (size_t piece = 0; piece < pieces; ++piece) {
      is_recording_ = true;
      auto recorded = stream_.Record([&] {
        // A recording must not be held up, or broken off.
        const RunScope uncontrolled(nullptr);
        return EnqueueSteps(piece, pieces, nullptr);
      });
      is_recording_ = false;
      if (recorded.ok() && *recorded != nullptr) {
        replay.recordings.push_back(*std::move(recorded));
        continue;
      }
      replay.recordings.clear();
      replay.cannot_record = true;
      if (recorded.ok()) break;
      RETURN_IF_ERROR(stream_.Finish());
      layout_.segment_.gpu.fallbacks().Note(gpu::Fallbacks::kRecording,
                                            recorded.status());
      break;
    }
    return absl::OkStatus();
  }

  // Compares what the sieve has made with a whole copy of the result.
  absl::Status CheckSieve(const SiftedResult& sifted, const Tensor& result) {
    const size_t at = layout_.results_[sifted.index];
    RETURN_IF_ERROR(Stage(at, at + result.byte_size()));
    RETURN_IF_ERROR(stream_.Finish());
    ASSIGN_OR_RETURN(
        const int64_t passed,
        sifted.sieve.Check(reinterpret_cast<const float*>(Staged(at)), result));
    if (passed > 0) layout_.segment_.has_checked_sieve = true;
    return absl::OkStatus();
  }

  // False if the whole result is still to be copied.
  absl::StatusOr<bool> Sift(const SiftedResult& sifted, Tensor& result) {
    const DeviceSegment& segment = layout_.segment_;
    const size_t at = layout_.results_[sifted.index];
    absl::StatusOr<bool> is_sifted = sifted.sieve.Fetch(
        stream_, At(at), At(layout_.run_bytes_), Staged(at), pool_, result);
    const absl::Status status =
        is_sifted.value_or(false) && !segment.has_checked_sieve
            ? CheckSieve(sifted, result)
            : is_sifted.status();
    if (status.ok()) return is_sifted;
    RETURN_IF_ERROR(Checkpoint());
    RETURN_IF_ERROR(stream_.Finish());
    if (absl::IsResourceExhausted(status)) return false;
    segment.has_failed_sieve = true;
    segment.gpu.fallbacks().Note(gpu::Fallbacks::kSieve, status);
    return false;
  }

  absl::StatusOr<std::vector<Tensor>> Download(const SiftedResult* sifted) {
    ASSIGN_OR_RETURN(std::vector<Tensor> results, plan_.AllocateResults());
    bool is_sifted = false;
    if (sifted != nullptr) {
      ASSIGN_OR_RETURN(is_sifted, Sift(*sifted, results[sifted->index]));
    }
    size_t end = layout_.arena_;
    if (is_sifted) {
      end = layout_.results_[sifted->index];
      RETURN_IF_ERROR(
          Stage(end + gpu::Aligned(results[sifted->index].byte_size()),
                layout_.arena_));
    }
    RETURN_IF_ERROR(Fetch(end));
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_sifted && i == sifted->index) continue;
      CopyInParallel(Staged(layout_.results_[i]), results[i].mutable_bytes(),
                     results[i].byte_size(), pool_);
    }
    return results;
  }

  gpu::Address At(size_t offset) const { return {lane_.memory.get(), offset}; }
  std::byte* Staged(size_t offset) const {
    return lane_.staging.get() + offset;
  }
  Buffer BufferAt(size_t offset) const { return BufferOn(At(offset)); }

  Buffer BufferAt(const Plan::Place& place) const {
    switch (place.kind) {
      case Plan::Place::kArena:
        return BufferAt(layout_.arena_ + place.offset);
      case Plan::Place::kImport:
        return BufferAt(layout_.imports_[place.index]);
      case Plan::Place::kResult:
        return BufferAt(layout_.results_[place.index]);
      case Plan::Place::kConstant:
        return BufferOn(
            layout_.segment_.constants.at(static_cast<int>(place.index)));
      case Plan::Place::kNowhere:
        break;
    }
    return {};
  }

  absl::Status Upload(const std::byte* from, size_t size, size_t staged,
                      size_t to) {
    for (size_t done = 0; done < size; done += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, size - done);
      CopyInParallel(from + done, Staged(staged + done), bytes, pool_);
      RETURN_IF_ERROR(
          stream_.Upload(Staged(staged + done), At(to + done), bytes));
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue(const Launch& launch, std::span<const Buffer> buffers,
                       size_t inputs, size_t fault) {
    return inferry::Enqueue(
        launch, buffers, inputs,
        {stream_, At(layout_.scratch_), At(fault), is_recording_}, pool_);
  }

  absl::Status EnqueueSteps(size_t piece, size_t pieces,
                            const Watcher* watcher) {
    if (watcher != nullptr) RETURN_IF_ERROR(stream_.Finish());
    std::vector<Buffer> buffers;
    const size_t steps = plan_.steps().size();
    for (size_t i = steps * piece / pieces; i < steps * (piece + 1) / pieces;
         ++i) {
      const Plan::BoundStep& bound = plan_.steps()[i];
      RETURN_IF_ERROR(Checkpoint());
      buffers.clear();
      for (const Plan::Place& place : bound.places)
        buffers.push_back(BufferAt(place));
      const auto start = std::chrono::steady_clock::now();
      const absl::Status status =
          Enqueue(bound.launch, buffers, bound.step->operands.size(),
                  layout_.fault_of_step_[i]);
      if (!status.ok()) return Annotate(status, bound.step->node.Label());
      if (watcher == nullptr) continue;
      RETURN_IF_ERROR(Fetch(layout_.faults_end_));
      ASSIGN_OR_RETURN(const Tensor output,
                       watcher->wants_outputs
                           ? Read(buffers.back(), bound.output)
                           : Tensor());
      RETURN_IF_ERROR(watcher->on_step(bound, start, output));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(const Buffer& buffer, const TensorType& type) {
    ASSIGN_OR_RETURN(Tensor tensor,
                     Tensor::Uninitialized(type.dtype, type.shape));
    absl::Status status =
        stream_.Download({buffer.handle, buffer.offset}, tensor.mutable_bytes(),
                         tensor.byte_size());
    status.Update(stream_.Finish());
    RETURN_IF_ERROR(status);
    return tensor;
  }

  absl::Status Stage(size_t start, size_t end) {
    return end > start ? stream_.Download(At(start), Staged(start), end - start)
                       : absl::OkStatus();
  }

  // Waits for the device, stages all from the faults to `end`, and reports the
  // first fault.
  absl::Status Fetch(size_t end) {
    RETURN_IF_ERROR(Stage(layout_.faults_, end));
    RETURN_IF_ERROR(stream_.Finish());
    for (size_t i = 0; i < plan_.steps().size(); ++i) {
      const Plan::BoundStep& bound = plan_.steps()[i];
      if (bound.launch.indexed_size == 0) continue;
      int64_t index = 0;
      std::memcpy(&index, Staged(layout_.fault_of_step_[i]), sizeof(index));
      if (index == 0) continue;
      return Annotate(ResolveIndex(index, bound.launch.indexed_size).status(),
                      bound.step->node.Label());
    }
    return absl::OkStatus();
  }

  const DevicePlan& layout_;
  const Plan& plan_;
  gpu::Lane& lane_;
  gpu::Stream& stream_;
  ThreadPool& pool_;
  bool is_recording_ = false;
};

absl::StatusOr<std::unique_ptr<DevicePlan>> DevicePlan::Create(
    const Plan& plan, const DeviceSegment& segment,
    std::span<const Tensor> imports) {
  std::unique_ptr<DevicePlan> made(new DevicePlan(segment));
  size_t& top = made->run_bytes_;
  const auto take = [&top](size_t bytes) {
    return std::exchange(top, top + gpu::Aligned(bytes));
  };
  for (const Tensor& tensor : imports)
    made->imports_.push_back(take(tensor.byte_size()));
  size_t scratch_bytes = 0;
  if (segment.pictures) {
    const Tensor& tensor = imports[segment.pictures->input];
    scratch_bytes = tensor.byte_size();
    ASSIGN_OR_RETURN(made->draw_, BindDrawing(segment.gpu, *segment.pictures,
                                              tensor.shape()));
  }
  made->faults_ = top;
  for (const Plan::BoundStep& bound : plan.steps()) {
    made->fault_of_step_.push_back(
        take(bound.launch.indexed_size > 0 ? sizeof(int64_t) : 0));
    scratch_bytes = std::max(scratch_bytes, bound.launch.scratch_bytes);
  }
  made->faults_end_ = top;
  for (const TensorType& type : plan.results()) {
    made->results_.push_back(take(BytesOf(type)));
  }
  made->arena_ = take(plan.arena_bytes());
  made->scratch_ = take(scratch_bytes);
  return made;
}

bool DevicePlan::IsOutdated(const Plan& plan) const {
  const int64_t round = segment_.gpu.routines().round();
  if (round == checked_round_) return false;
  if (std::ranges::any_of(plan.steps(), [](const Plan::BoundStep& bound) {
        return bound.launch.is_outdated && bound.launch.is_outdated();
      }))
    return true;
  checked_round_ = round;
  return false;
}

absl::StatusOr<std::vector<Tensor>> DevicePlan::Run(
    const Plan& plan, std::span<const Tensor> imports, ThreadPool& pool,
    const RunOptions& options) const {
  const std::optional<SiftedResult> sifted =
      options.filter && !segment_.has_failed_sieve
          ? SiftedResultOf(plan, segment_.gpu, *options.filter)
          : std::nullopt;
  ASSIGN_OR_RETURN(
      const gpu::LaneLease lane,
      segment_.gpu.TakeLane(
          run_bytes_ + (sifted ? sifted->sieve.work_bytes() : 0), arena_));
  RETURN_IF_ERROR(Checkpoint());
  const absl::StatusOr<std::vector<Tensor>> results =
      Pass(*this, plan, *lane, pool)
          .Run(imports, options, sifted ? &*sifted : nullptr);
  lane->is_too_large = absl::IsResourceExhausted(results.status());
  RETURN_IF_ERROR(results.status());
  return plan.Exports(imports, *results);
}

}  // namespace inferry
