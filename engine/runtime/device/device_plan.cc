#include "engine/runtime/device/device_plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/gpu/kernels/script.h"
#include "engine/backends/index.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/runtime/aliases.h"

namespace inferry {
namespace {

// The device takes one piece of an input while the next is staged.
constexpr size_t kPieceBytes = size_t{4} << 20;
constexpr size_t kBytesPerThread = size_t{512} << 10;

void CopyInParallel(const std::byte* from, std::byte* to, size_t bytes,
                    ThreadPool& pool) {
  pool.ParallelFor(CeilDiv(bytes, kBytesPerThread), pool.size(),
                   [&](int64_t i) {
                     const size_t start = i * kBytesPerThread;
                     std::memcpy(to + start, from + start,
                                 std::min(kBytesPerThread, bytes - start));
                   });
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
    const std::optional<ByteInput>& byte_input = layout_.segment_.byte_input;
    for (int i = 0; i < std::ssize(imports); ++i) {
      const size_t at = layout_.imports_[i];
      const bool is_bytes = byte_input && byte_input->input == i &&
                            imports[i].dtype() == DType::kU8;
      RETURN_IF_ERROR(Upload(imports[i], at, is_bytes ? layout_.scratch_ : at));
      if (!is_bytes) continue;
      const std::array buffers = {BufferAt(layout_.scratch_), BufferAt(at)};
      RETURN_IF_ERROR(Enqueue(layout_.normalize_, buffers, 1, 0));
    }
    const size_t bytes = layout_.faults_end_ - layout_.faults_;
    if (bytes == 0) return absl::OkStatus();
    std::memset(Staged(layout_.faults_), 0, bytes);
    return stream_.Upload(Staged(layout_.faults_), At(layout_.faults_), bytes);
  }

  absl::Status RunSteps(const Watcher* watcher) {
    Replay& replay = layout_.replays_[lane_.index];
    // A library may set itself up in its first call, which cannot be recorded.
    const bool has_run = replay.generation == lane_.generation;
    if (!has_run) replay.recording = nullptr;
    if (has_run && watcher == nullptr) {
      if (replay.recording == nullptr) {
        // A recording only saves time: the steps can still run without one.
        auto recorded = stream_.Record([&] {
          // A recording must not be held up, or broken off.
          const RunScope uncontrolled(nullptr);
          return EnqueueSteps(nullptr);
        });
        if (recorded.ok()) replay.recording = *std::move(recorded);
      }
      if (replay.recording != nullptr)
        return replay.recording->Enqueue(stream_);
    }
    RETURN_IF_ERROR(EnqueueSteps(watcher));
    replay.generation = lane_.generation;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> Download() {
    RETURN_IF_ERROR(Fetch(layout_.arena_));
    ASSIGN_OR_RETURN(std::vector<Tensor> results, plan_.AllocateResults());
    for (size_t i = 0; i < results.size(); ++i) {
      CopyInParallel(Staged(layout_.results_[i]), results[i].mutable_bytes(),
                     results[i].byte_size(), pool_);
    }
    return results;
  }

 private:
  gpu::Address At(size_t offset) const { return {lane_.memory.get(), offset}; }
  std::byte* Staged(size_t offset) const {
    return lane_.staging.get() + offset;
  }
  Buffer BufferAt(size_t offset) const {
    return {lane_.memory.get(), 0, offset};
  }

  Buffer BufferAt(const Plan::Place& place) const {
    switch (place.kind) {
      case Plan::Place::kArena:
        return BufferAt(layout_.arena_ + place.offset);
      case Plan::Place::kImport:
        return BufferAt(layout_.imports_[place.index]);
      case Plan::Place::kResult:
        return BufferAt(layout_.results_[place.index]);
      case Plan::Place::kConstant: {
        const gpu::Address address =
            layout_.segment_.constants.at(static_cast<int>(place.index));
        return {address.memory, 0, address.offset};
      }
      case Plan::Place::kNowhere:
        break;
    }
    return {};
  }

  absl::Status Upload(const Tensor& tensor, size_t staged, size_t to) {
    for (size_t done = 0; done < tensor.byte_size(); done += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, tensor.byte_size() - done);
      CopyInParallel(tensor.bytes() + done, Staged(staged + done), bytes,
                     pool_);
      RETURN_IF_ERROR(
          stream_.Upload(Staged(staged + done), At(to + done), bytes));
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue(const Launch& launch, std::span<const Buffer> buffers,
                       size_t inputs, size_t fault) {
    const gpu::StepRun device = {stream_, At(layout_.scratch_), At(fault)};
    Team alone(pool_, 1);
    return launch.run(
        {buffers.first(inputs), buffers.subspan(inputs), alone, &device});
  }

  absl::Status EnqueueSteps(const Watcher* watcher) {
    if (watcher != nullptr) RETURN_IF_ERROR(stream_.Finish());
    std::vector<Buffer> buffers;
    for (size_t i = 0; i < plan_.steps().size(); ++i) {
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

  // Waits for the device, stages all from the faults to `end`, and reports the
  // first fault.
  absl::Status Fetch(size_t end) {
    if (end > layout_.faults_) {
      RETURN_IF_ERROR(stream_.Download(
          At(layout_.faults_), Staged(layout_.faults_), end - layout_.faults_));
    }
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
};

absl::StatusOr<std::unique_ptr<DevicePlan>> DevicePlan::Create(
    const Plan& plan, const DeviceSegment& segment,
    std::span<const Tensor> imports) {
  std::unique_ptr<DevicePlan> made(new DevicePlan(segment));
  size_t& top = made->run_bytes_;
  const auto take = [&top](size_t bytes) {
    return std::exchange(top, top + gpu::Aligned(bytes));
  };
  size_t scratch_bytes = 0;
  for (int i = 0; i < std::ssize(imports); ++i) {
    const Tensor& tensor = imports[i];
    const bool may_be_bytes =
        segment.byte_input && segment.byte_input->input == i;
    made->imports_.push_back(take(may_be_bytes ? tensor.size() * sizeof(float)
                                               : tensor.byte_size()));
    if (!may_be_bytes) continue;
    scratch_bytes = tensor.size();
    ASSIGN_OR_RETURN(made->normalize_,
                     gpu::BindNormalize(segment.gpu, tensor.shape(),
                                        segment.byte_input->channel_axis,
                                        segment.byte_input->mean,
                                        segment.byte_input->deviation));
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

absl::StatusOr<std::vector<Tensor>> DevicePlan::Run(
    const Plan& plan, std::span<const Tensor> imports, ThreadPool& pool,
    const Watcher* watcher, bool scrubs) const {
  ASSIGN_OR_RETURN(const gpu::Gpu::LaneLease lane,
                   segment_.gpu.TakeLane(run_bytes_, arena_));
  // The wait for a lane may have been long. What is enqueued runs to its end.
  RETURN_IF_ERROR(Checkpoint());
  Pass pass(*this, plan, *lane, pool);
  if (scrubs) RETURN_IF_ERROR(pass.Scrub());
  RETURN_IF_ERROR(pass.Upload(imports));
  RETURN_IF_ERROR(Checkpoint());
  RETURN_IF_ERROR(pass.RunSteps(watcher));
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, pass.Download());
  return plan.Exports(imports, results);
}

}  // namespace inferry
