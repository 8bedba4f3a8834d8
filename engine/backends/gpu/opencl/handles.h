// OpenCL's objects with owners, and its errors as statuses. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_OPENCL_HANDLES_H_
#define ENGINE_BACKENDS_GPU_OPENCL_HANDLES_H_

#include <CL/cl.h>

#include <memory>
#include <type_traits>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace inferry::gpu::opencl {

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// CLBlast's codes extend OpenCL's.
inline absl::Status Check(cl_int code, const char* call) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const bool is_full =
      code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES ||
      code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE;
  return {is_full ? absl::StatusCode::kResourceExhausted
                  : absl::StatusCode::kInternal,
          absl::StrCat(call, " fails with OpenCL error ", code)};
}

// Calls `create` with `arguments` and a place for its error code.
template <typename Handle, typename Function, typename... Arguments>
absl::StatusOr<Owned<Handle>> Create(const char* call, Function create,
                                     cl_int (*release)(Handle),
                                     Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  Handle handle = create(arguments..., &code);
  if (code != CL_SUCCESS) return Check(code, call);
  return Owned<Handle>(handle, release);
}

inline absl::StatusOr<Owned<cl_mem>> CreateBuffer(cl_context context,
                                                  size_t bytes) {
  return Create("clCreateBuffer", clCreateBuffer, clReleaseMemObject, context,
                CL_MEM_READ_WRITE, bytes, nullptr);
}

}  // namespace inferry::gpu::opencl

#endif  // ENGINE_BACKENDS_GPU_OPENCL_HANDLES_H_
