// A GPU's primary context, which cuDNN and cuBLASLt use too, and its memory.
// Thread-safe. It must outlive what it allocates.

#ifndef ENGINE_BACKENDS_GPU_CUDA_CONTEXT_H_
#define ENGINE_BACKENDS_GPU_CUDA_CONTEXT_H_

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

class Context {
 public:
  // After cuInit.
  static absl::StatusOr<std::unique_ptr<Context>> Retain(CUdevice device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Makes it the calling thread's. Any thread may call into the plug-in, for
  // any device, so every entry starts with this.
  absl::Status Enter() const;

  // The status of a call that waited for the device. A fault in a kernel shows
  // there, and breaks the context for good.
  absl::Status NoteWait(CUresult result, const char* call) const;
  // As Device::CheckHealth.
  absl::Status CheckHealth() const;

  // The result points to the device's address.
  absl::StatusOr<Memory> Allocate(size_t bytes) const;
  absl::StatusOr<std::shared_ptr<std::byte>> AllocatePinned(size_t bytes) const;

 private:
  Context(CUdevice device, CUcontext context)
      : device_(device), context_(context) {}

  CUdevice device_;
  CUcontext context_;
  mutable std::atomic<CUresult> lasting_fault_ = CUDA_SUCCESS;
};

// An address as the libraries take it, and as the driver does.
inline void* PointerTo(Address address) {
  return address.memory
             ? static_cast<std::byte*>(address.memory) + address.offset
             : nullptr;
}
inline CUdeviceptr DevicePointerTo(Address address) {
  return reinterpret_cast<CUdeviceptr>(PointerTo(address));
}

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_CONTEXT_H_
