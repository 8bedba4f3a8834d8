// Turns the results of NVIDIA's libraries into statuses, and owns their
// handles. Thread-safe.
//
// Inside the plug-in, Unimplemented means that a library declines the work.

#ifndef ENGINE_BACKENDS_GPU_CUDA_CALLS_H_
#define ENGINE_BACKENDS_GPU_CUDA_CALLS_H_

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <memory>
#include <type_traits>

#include "absl/status/status.h"
#include "engine/base/status.h"

// The status of `function(...)`, which names the function if it fails.
#define CUDA_STATUS(function, ...) \
  ::inferry::gpu::cuda::StatusOf(function(__VA_ARGS__), #function)
#define CUDA_TRY(function, ...) \
  RETURN_IF_ERROR(              \
      ::inferry::gpu::cuda::StatusOf(function(__VA_ARGS__), #function))

namespace inferry::gpu::cuda {

// Each is defined beside its library's other calls, so that a program loads
// only the libraries that it uses.
absl::Status StatusOf(CUresult result, const char* call);
absl::Status StatusOf(cublasStatus_t result, const char* call);
absl::Status StatusOf(cudnnStatus_t result, const char* call);
absl::Status StatusOf(nvrtcResult result, const char* call);

// Destroying fails only once the context is broken or the process is ending.
// A destructor has nobody to tell, and the next call reports a broken context.
template <auto Destroy>
struct Destroyer {
  void operator()(auto handle) const { static_cast<void>(Destroy(handle)); }
};

template <typename Handle, auto Destroy>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_CALLS_H_
