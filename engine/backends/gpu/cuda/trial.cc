#include "engine/backends/gpu/cuda/trial.h"

#include <algorithm>
#include <chrono>
#include <utility>

// Older drivers lack it. The plug-in must still load, to say that they are old.
#if CUDA_VERSION >= 13000
#pragma weak cuEventElapsedTime_v2
#endif

namespace inferry::gpu::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// For one race, after its first finisher, which pays for loading the library.
constexpr auto kBudget = std::chrono::milliseconds(200);
constexpr int kRunsInRecording = 4;
constexpr int kRounds = 4;
// A candidate this many times slower than the best gets no further round.
constexpr float kHopeless = 3;
// A later candidate must win by more than noise.
constexpr float kMargin = 0.98F;

}  // namespace

absl::StatusOr<Trial> Trial::Prepare(CudaStream& stream,
                                     const std::vector<size_t>& operand_bytes) {
  RETURN_IF_ERROR(stream.context().Enter());
  Trial trial(stream);
  for (Event* owner : {&trial.start_, &trial.stop_}) {
    CUevent event = nullptr;
    CUDA_TRY(cuEventCreate, &event, CU_EVENT_DEFAULT);
    owner->reset(event);
  }
  size_t total = 0;
  for (const size_t bytes : operand_bytes) {
    trial.operands_.push_back({.offset = total});
    total +=
        (bytes + kDeviceAlignment - 1) / kDeviceAlignment * kDeviceAlignment;
  }
  ASSIGN_OR_RETURN(trial.memory_, stream.context().Allocate(total));
  for (size_t i = 0; i < operand_bytes.size(); ++i) {
    if (operand_bytes[i] > 0) trial.operands_[i].memory = trial.memory_.get();
  }
  trial.output_bytes_ = operand_bytes.back();
  CUDA_TRY(cuMemsetD8Async, DevicePointerTo({trial.memory_.get()}), 0, total,
           stream.handle());
  RETURN_IF_ERROR(stream.Finish());
  return trial;
}

// It times a recording, as a plan will run it. Enqueueing a small routine takes
// the host longer than the device takes to run it.
absl::StatusOr<float> Trial::Time(absl::FunctionRef<absl::Status()> enqueue,
                                  float to_beat) {
  RETURN_IF_ERROR(enqueue());
  ASSIGN_OR_RETURN(const auto recording, stream_.Record([&] {
    for (int run = 0; run < kRunsInRecording; ++run) RETURN_IF_ERROR(enqueue());
    return absl::OkStatus();
  }));
  // Otherwise the first round would pay for it.
  RETURN_IF_ERROR(recording->Enqueue(stream_));
  float best = std::numeric_limits<float>::infinity();
  for (int round = 0; round < kRounds; ++round) {
    CUDA_TRY(cuEventRecord, start_.get(), stream_.handle());
    RETURN_IF_ERROR(recording->Enqueue(stream_));
    CUDA_TRY(cuEventRecord, stop_.get(), stream_.handle());
    RETURN_IF_ERROR(stream_.Finish());
    float milliseconds = 0;
    CUDA_TRY(cuEventElapsedTime, &milliseconds, start_.get(), stop_.get());
    best = std::min(best, milliseconds / kRunsInRecording);
    if (best > kHopeless * to_beat) break;
  }
  return best;
}

absl::StatusOr<float> Trial::Try(Device::Planned candidate, float to_beat) {
  ASSIGN_OR_RETURN(std::unique_ptr<Routine> routine, std::move(candidate));
  const size_t bytes = routine->workspace_bytes();
  if (bytes > workspace_bytes_) {
    ASSIGN_OR_RETURN(workspace_, stream_.context().Allocate(bytes));
    workspace_bytes_ = bytes;
  }
  return Time(
      [&] { return routine->Enqueue(stream_, operands_, {workspace_.get()}); },
      to_beat);
}

absl::StatusOr<Trial::Winner> Trial::Race(size_t count, int limit, Maker make) {
  Winner best;
  absl::Status failure = Unsupported("no engine takes it");
  int finishers = 0;
  auto deadline = Clock::time_point::max();
  for (size_t i = 0; i < count && finishers < limit && Clock::now() < deadline;
       ++i) {
    const absl::StatusOr<float> result = Try(make(i), best.milliseconds);
    if (!result.ok()) {
      // This fails only if the candidate has broken the context.
      RETURN_IF_ERROR(stream_.Finish());
      if (absl::IsUnimplemented(failure)) failure = result.status();
      continue;
    }
    if (++finishers == 1) deadline = Clock::now() + kBudget;
    if (*result < kMargin * best.milliseconds)
      best = {static_cast<int>(i), *result};
  }
  if (finishers == 0) return failure;
  return best;
}

absl::StatusOr<float> Trial::PassMilliseconds() {
  ASSIGN_OR_RETURN(const Memory copy,
                   stream_.context().Allocate(output_bytes_));
  return Time(
      [&] {
        return CUDA_STATUS(cuMemcpyDtoDAsync, DevicePointerTo({copy.get()}),
                           DevicePointerTo(operands_.back()), output_bytes_,
                           stream_.handle());
      },
      std::numeric_limits<float>::infinity());
}

}  // namespace inferry::gpu::cuda
