// A stream on an OpenCL command queue, and the kernels that it launches.

#ifndef ENGINE_BACKENDS_GPU_OPENCL_QUEUE_H_
#define ENGINE_BACKENDS_GPU_OPENCL_QUEUE_H_

#include <mutex>
#include <utility>

#include "engine/backends/gpu/driver/driver.h"
#include "engine/backends/gpu/opencl/handles.h"

namespace inferry::gpu::opencl {

// Thread-safe.
struct LoadedKernel : Function {
  Owned<cl_kernel> kernel;
  size_t group_size = 0;
  mutable std::mutex mutex;  // A kernel holds its arguments until it is queued.
};

// Thread-compatible.
class Queue : public Stream {
 public:
  Queue(cl_context context, Owned<cl_command_queue> queue)
      : context_(context), queue_(std::move(queue)) {}

  cl_command_queue handle() const { return queue_.get(); }
  // A buffer of at least `bytes` for the next call of CLBlast, which takes no
  // offset into one.
  absl::StatusOr<cl_mem> Temporary(size_t bytes);

  absl::Status Upload(const std::byte* from, Address to, size_t bytes) override;
  absl::Status Download(Address from, std::byte* to, size_t bytes) override;
  absl::Status Launch(const Function& function, uint32_t groups,
                      std::span<const Address> buffers,
                      std::span<const int32_t> numbers) override;
  absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) override;
  absl::Status Finish() override;

 private:
  cl_context context_;
  const Owned<cl_command_queue> queue_;
  Owned<cl_mem> temporary_;
  size_t temporary_bytes_ = 0;
};

inline cl_mem BufferOf(Address address) {
  return static_cast<cl_mem>(address.memory);
}

}  // namespace inferry::gpu::opencl

#endif  // ENGINE_BACKENDS_GPU_OPENCL_QUEUE_H_
