#include "engine/backends/gpu/cuda/compiler.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/backends/gpu/cuda/calls.h"
#include "engine/backends/gpu/driver/dialect.h"

namespace inferry::gpu::cuda {
namespace {

// Division and roots are exact, and subnormals kept, by default. --minimal
// leaves out textures and the device's runtime, which only take time to parse.
std::array<const char*, 3> OptionsFor(const std::string& target_option) {
  return {target_option.c_str(), "--fmad=false", "--minimal"};
}

nvrtcResult DestroyProgram(nvrtcProgram program) {
  return nvrtcDestroyProgram(&program);
}

absl::StatusOr<std::string> LogOf(nvrtcProgram program) {
  size_t size = 0;
  CUDA_TRY(nvrtcGetProgramLogSize, program, &size);
  std::string log(size, '\0');
  CUDA_TRY(nvrtcGetProgramLog, program, log.data());
  log.resize(std::min(size, log.find('\0')));
  return log;
}

absl::StatusOr<std::string> BinaryOf(nvrtcProgram program, bool is_ptx) {
  size_t size = 0;
  CUDA_TRY((is_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize), program, &size);
  std::string binary(size, '\0');
  CUDA_TRY((is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN), program, binary.data());
  return binary;
}

}  // namespace

absl::Status StatusOf(nvrtcResult result, const char* call) {
  if (result == NVRTC_SUCCESS) return absl::OkStatus();
  return {result == NVRTC_ERROR_OUT_OF_MEMORY
              ? absl::StatusCode::kResourceExhausted
              : absl::StatusCode::kInternal,
          absl::StrCat(call, ": ", nvrtcGetErrorString(result))};
}

absl::StatusOr<Compiler> Compiler::For(int capability) {
  int major = 0;
  int minor = 0;
  CUDA_TRY(nvrtcVersion, &major, &minor);
  int count = 0;
  CUDA_TRY(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  CUDA_TRY(nvrtcGetSupportedArchs, known.data());
  int nearest = 0;
  for (const int candidate : known) {
    if (candidate <= capability) nearest = std::max(nearest, candidate);
  }
  if (nearest == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("NVRTC ", major, ".", minor,
                     " cannot compile for a GPU as old as compute capability ",
                     capability / 10, ".", capability % 10));
  }
  Compiler compiler;
  compiler.makes_ptx_ = nearest != capability;
  compiler.target_option_ = absl::StrCat(
      "--gpu-architecture=", compiler.makes_ptx_ ? "compute_" : "sm_", nearest);
  compiler.description_ =
      absl::StrCat("NVRTC ", major, ".", minor, " ",
                   absl::StrJoin(OptionsFor(compiler.target_option_), " "));
  return compiler;
}

absl::StatusOr<Compiler::Output> Compiler::Compile(
    const std::string& source) const {
  const std::string text = absl::StrCat("#define GROUP_SIZE ", kGroupSize, "\n",
                                        kCudaDialect, "#line 1\n", source);
  nvrtcProgram program = nullptr;
  CUDA_TRY(nvrtcCreateProgram, &program, text.c_str(), "kernel",
           /*numHeaders=*/0, nullptr, nullptr);
  const Owned<nvrtcProgram, DestroyProgram> owner(program);

  const auto options = OptionsFor(target_option_);
  const absl::Status status =
      CUDA_STATUS(nvrtcCompileProgram, program, options.size(), options.data());
  Output output;
  ASSIGN_OR_RETURN(output.warnings, LogOf(program));
  if (!status.ok()) {
    return absl::Status(status.code(),
                        absl::StrCat(status.message(), "\n", output.warnings));
  }
  ASSIGN_OR_RETURN(output.binary, BinaryOf(program, makes_ptx_));
  return output;
}

}  // namespace inferry::gpu::cuda
