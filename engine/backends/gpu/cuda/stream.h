// Streams, and their recordings as CUDA graphs.

#ifndef ENGINE_BACKENDS_GPU_CUDA_STREAM_H_
#define ENGINE_BACKENDS_GPU_CUDA_STREAM_H_

#include <memory>
#include <mutex>
#include <vector>

#include "engine/backends/gpu/cuda/calls.h"
#include "engine/backends/gpu/cuda/context.h"

namespace inferry::gpu::cuda {

// A CUDA stream, and a cuDNN handle that is bound to it. A handle serves one
// thread at a time, as a stream does.
struct Lane {
  Owned<CUstream, cuStreamDestroy> stream;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn;
  Owned<CUevent, cuEventDestroy> finished;  // A wait for it takes no core.
};

// Keeps lanes for the device's life, because cudnnDestroy waits for the whole
// device, which would spoil another stream's recording. Thread-safe.
class LanePool {
 public:
  explicit LanePool(const Context& context) : context_(context) {}
  ~LanePool() { context_.Enter().IgnoreError(); }

  const Context& context() const { return context_; }
  absl::StatusOr<Lane> Take();
  void GiveBack(Lane lane);

 private:
  const Context& context_;
  std::mutex mutex_;
  std::vector<Lane> idle_;
};

// For one thread at a time. `pool` must outlive it.
class CudaStream final : public Stream {
 public:
  static absl::StatusOr<std::unique_ptr<CudaStream>> Open(LanePool& pool);
  ~CudaStream() override;

  const Context& context() const { return pool_.context(); }
  CUstream handle() const { return lane_.stream.get(); }
  cudnnHandle_t cudnn() const { return lane_.cudnn.get(); }

  absl::Status Upload(const std::byte* from, Address to, size_t bytes) override;
  absl::Status Download(Address from, std::byte* to, size_t bytes) override;
  absl::Status Launch(const Function& function, uint32_t groups,
                      std::span<const Address> buffers,
                      std::span<const int32_t> numbers) override;
  // Calls `enqueue` again if another thread spoils the recording.
  absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) override;
  absl::Status Finish() override;

 private:
  CudaStream(LanePool& pool, Lane lane) : pool_(pool), lane_(std::move(lane)) {}

  LanePool& pool_;
  Lane lane_;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_STREAM_H_
