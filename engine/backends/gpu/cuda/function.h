// A compiled kernel, loaded into a context that outlives it. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_CUDA_FUNCTION_H_
#define ENGINE_BACKENDS_GPU_CUDA_FUNCTION_H_

#include <memory>
#include <string>

#include "engine/backends/gpu/cuda/calls.h"
#include "engine/backends/gpu/cuda/context.h"

namespace inferry::gpu::cuda {

class CudaFunction final : public Function {
 public:
  // `binary` is the Compiler's.
  static absl::StatusOr<std::unique_ptr<Function>> Load(
      const Context& context, const std::string& binary);
  ~CudaFunction() override { context_.Enter().IgnoreError(); }

  CUfunction handle() const { return function_; }

 private:
  explicit CudaFunction(const Context& context) : context_(context) {}

  const Context& context_;
  Owned<CUmodule, cuModuleUnload> module_;
  CUfunction function_ = nullptr;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_FUNCTION_H_
