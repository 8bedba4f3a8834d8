#include "engine/backends/gpu/cuda/stream.h"

#include <utility>

#include "absl/container/inlined_vector.h"
#include "engine/backends/gpu/cuda/compiler.h"
#include "engine/backends/gpu/cuda/function.h"
#include "engine/parallel/spin.h"

namespace inferry::gpu::cuda {
namespace {

constexpr int kCaptureAttempts = 3;
constexpr size_t kUsualParameters = 32;

class GraphRecording final : public Recording {
 public:
  GraphRecording(const Context& context, CUgraphExec graph)
      : context_(context), graph_(graph) {}
  ~GraphRecording() override { context_.Enter().IgnoreError(); }

  absl::Status Enqueue(Stream& stream) const override {
    RETURN_IF_ERROR(context_.Enter());
    return CUDA_STATUS(cuGraphLaunch, graph_.get(),
                       static_cast<CudaStream&>(stream).handle());
  }

 private:
  const Context& context_;
  Owned<CUgraphExec, cuGraphExecDestroy> graph_;
};

}  // namespace

absl::StatusOr<Lane> LanePool::Take() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    Lane lane = std::move(idle_.back());
    idle_.pop_back();
    return lane;
  }
  RETURN_IF_ERROR(context_.Enter());
  Lane lane;
  CUstream stream = nullptr;
  // A blocking stream would tie its recordings to the default stream, which
  // the libraries may use.
  CUDA_TRY(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  lane.stream.reset(stream);
  CUevent event = nullptr;
  CUDA_TRY(cuEventCreate, &event,
           CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
  lane.finished.reset(event);
  cudnnHandle_t cudnn = nullptr;
  CUDA_TRY(cudnnCreate, &cudnn);
  lane.cudnn.reset(cudnn);
  CUDA_TRY(cudnnSetStream, cudnn, stream);
  return lane;
}

void LanePool::GiveBack(Lane lane) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lane));
}

absl::StatusOr<std::unique_ptr<CudaStream>> CudaStream::Open(LanePool& pool) {
  ASSIGN_OR_RETURN(Lane lane, pool.Take());
  return std::unique_ptr<CudaStream>(new CudaStream(pool, std::move(lane)));
}

CudaStream::~CudaStream() {
  CatchExceptions([this] {
    RETURN_IF_ERROR(Finish());
    pool_.GiveBack(std::move(lane_));
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status CudaStream::Upload(const std::byte* from, Address to,
                                size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  RETURN_IF_ERROR(context().Enter());
  return CUDA_STATUS(cuMemcpyHtoDAsync, DevicePointerTo(to), from, bytes,
                     handle());
}

absl::Status CudaStream::Download(Address from, std::byte* to, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  RETURN_IF_ERROR(context().Enter());
  return CUDA_STATUS(cuMemcpyDtoHAsync, to, DevicePointerTo(from), bytes,
                     handle());
}

absl::Status CudaStream::Launch(const Function& function, uint32_t groups,
                                std::span<const Address> buffers,
                                std::span<const int32_t> numbers) {
  if (groups == 0) return absl::OkStatus();
  RETURN_IF_ERROR(context().Enter());
  absl::InlinedVector<CUdeviceptr, kUsualParameters> pointers;
  for (const Address buffer : buffers)
    pointers.push_back(DevicePointerTo(buffer));
  // The driver copies the values, and writes none.
  absl::InlinedVector<void*, kUsualParameters> parameters;
  for (CUdeviceptr& pointer : pointers) parameters.push_back(&pointer);
  for (const int32_t& number : numbers)
    parameters.push_back(const_cast<int32_t*>(&number));
  return CUDA_STATUS(cuLaunchKernel,
                     static_cast<const CudaFunction&>(function).handle(),
                     groups, 1, 1, kGroupSize, 1, 1, /*sharedMemBytes=*/0,
                     handle(), parameters.data(), /*extra=*/nullptr);
}

absl::StatusOr<std::unique_ptr<Recording>> CudaStream::Record(
    absl::FunctionRef<absl::Status()> enqueue) {
  for (int attempt = 1;; ++attempt) {
    RETURN_IF_ERROR(context().Enter());
    // In this mode no thread is barred from allocating, freeing or loading.
    CUDA_TRY(cuStreamBeginCapture, handle(), CU_STREAM_CAPTURE_MODE_RELAXED);
    absl::Status status = CatchExceptions(enqueue);
    status.Update(context().Enter());
    CUgraph graph = nullptr;
    const CUresult ended = cuStreamEndCapture(handle(), &graph);
    const Owned<CUgraph, cuGraphDestroy> owner(graph);
    // A wait for the whole device, on any thread, does this in every mode.
    if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED &&
        attempt < kCaptureAttempts) {
      continue;
    }
    RETURN_IF_ERROR(status);
    RETURN_IF_ERROR(StatusOf(ended, "cuStreamEndCapture"));
    CUgraphExec executable = nullptr;
    CUDA_TRY(cuGraphInstantiateWithFlags, &executable, graph, /*flags=*/0);
    return std::make_unique<GraphRecording>(context(), executable);
  }
}

absl::Status CudaStream::Finish() {
  RETURN_IF_ERROR(context().Enter());
  // cuStreamSynchronize would spin to the end. Only short work gains by that.
  CUresult state = CUDA_ERROR_NOT_READY;
  if (SpinUntil([&] {
        return (state = cuStreamQuery(handle())) != CUDA_ERROR_NOT_READY;
      }))
    return context().NoteWait(state, "cuStreamQuery");
  RETURN_IF_ERROR(context().NoteWait(
      cuEventRecord(lane_.finished.get(), handle()), "cuEventRecord"));
  return context().NoteWait(cuEventSynchronize(lane_.finished.get()),
                            "cuEventSynchronize");
}

}  // namespace inferry::gpu::cuda
