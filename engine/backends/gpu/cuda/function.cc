#include "engine/backends/gpu/cuda/function.h"

namespace inferry::gpu::cuda {

absl::StatusOr<std::unique_ptr<Function>> CudaFunction::Load(
    const Context& context, const std::string& binary) {
  RETURN_IF_ERROR(context.Enter());
  std::unique_ptr<CudaFunction> function(new CudaFunction(context));
  CUmodule module = nullptr;
  CUDA_TRY(cuModuleLoadData, &module, binary.c_str());
  function->module_.reset(module);
  CUDA_TRY(cuModuleGetFunction, &function->function_, module, "run");
  return function;
}

}  // namespace inferry::gpu::cuda
