#include "engine/backends/gpu/cuda/context.h"

#include <string>

#include "engine/backends/gpu/cuda/calls.h"

namespace inferry::gpu::cuda {
namespace {

absl::StatusCode CodeOf(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return absl::StatusCode::kFailedPrecondition;
    default:
      return absl::StatusCode::kInternal;
  }
}

std::string Explain(CUresult result) {
  if (result == CUDA_ERROR_STUB_LIBRARY)
    return "libcuda.so.1 is the toolkit's stub, not NVIDIA's driver";
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return absl::StrCat("error ", static_cast<int>(result));
  }
  return absl::StrCat(meaning, " (", name, ")");
}

}  // namespace

absl::Status StatusOf(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return {CodeOf(result), absl::StrCat(call, ": ", Explain(result))};
}

absl::StatusOr<std::unique_ptr<Context>> Context::Retain(CUdevice device) {
  CUcontext context = nullptr;
  CUDA_TRY(cuDevicePrimaryCtxRetain, &context, device);
  return std::unique_ptr<Context>(new Context(device, context));
}

Context::~Context() { Destroyer<cuDevicePrimaryCtxRelease>()(device_); }

absl::Status Context::Enter() const {
  return CUDA_STATUS(cuCtxSetCurrent, context_);
}

absl::StatusOr<Memory> Context::Allocate(size_t bytes) const {
  RETURN_IF_ERROR(Enter());
  CUdeviceptr address = 0;
  RETURN_IF_ERROR(
      StatusOf(cuMemAlloc(&address, bytes),
               absl::StrCat("cuMemAlloc of ", bytes, " bytes").c_str()));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's type for a pointer.
  return Memory(reinterpret_cast<void*>(address), [this, address](void*) {
    if (Enter().ok()) Destroyer<cuMemFree>()(address);
  });
}

absl::StatusOr<std::shared_ptr<std::byte>> Context::AllocatePinned(
    size_t bytes) const {
  RETURN_IF_ERROR(Enter());
  void* memory = nullptr;
  CUDA_TRY(cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(memory),
                                    [this](std::byte* pinned) {
                                      if (Enter().ok())
                                        Destroyer<cuMemFreeHost>()(pinned);
                                    });
}

}  // namespace inferry::gpu::cuda
