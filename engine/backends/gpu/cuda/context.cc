#include "engine/backends/gpu/cuda/context.h"

#include <algorithm>
#include <array>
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

// After these, by cuda.h, only a new process can use the device. Some are newer
// than the oldest toolkit that builds this.
bool Lasts(CUresult result) {
  constexpr int kContained = 226;
  constexpr int kTensorMemoryLeak = 721;
  constexpr auto kLasting = std::to_array<int>(
      {kContained, kTensorMemoryLeak, CUDA_ERROR_ECC_UNCORRECTABLE,
       CUDA_ERROR_NVLINK_UNCORRECTABLE, CUDA_ERROR_ILLEGAL_ADDRESS,
       CUDA_ERROR_LAUNCH_TIMEOUT, CUDA_ERROR_ASSERT,
       CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_ILLEGAL_INSTRUCTION,
       CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_ERROR_INVALID_ADDRESS_SPACE,
       CUDA_ERROR_INVALID_PC, CUDA_ERROR_LAUNCH_FAILED,
       CUDA_ERROR_MPS_CLIENT_TERMINATED, CUDA_ERROR_EXTERNAL_DEVICE});
  return std::ranges::count(kLasting, result) > 0;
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
  RETURN_IF_ERROR(CheckHealth());
  return NoteWait(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
}

absl::Status Context::NoteWait(CUresult result, const char* call) const {
  if (CUresult none = CUDA_SUCCESS; Lasts(result))
    lasting_fault_.compare_exchange_strong(none, result);
  RETURN_IF_ERROR(CheckHealth());
  return StatusOf(result, call);
}

absl::Status Context::CheckHealth() const {
  const CUresult fault = lasting_fault_;
  if (fault == CUDA_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(
      "the GPU is unusable until the process restarts: ", Explain(fault)));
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
