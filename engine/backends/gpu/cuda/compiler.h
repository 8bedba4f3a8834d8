// Compiles kernels with NVRTC, which needs no GPU. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_CUDA_COMPILER_H_
#define ENGINE_BACKENDS_GPU_CUDA_COMPILER_H_

#include <string>

#include "absl/status/statusor.h"

namespace inferry::gpu::cuda {

inline constexpr int kGroupSize = 256;

class Compiler {
 public:
  struct Output {
    std::string binary;  // For cuModuleLoadData.
    std::string warnings;
  };

  // For a compute capability, such as 90 for 9.0. It makes machine code, or PTX
  // for a device that NVRTC is too old to know.
  static absl::StatusOr<Compiler> For(int capability);

  // NVRTC's version and the options.
  const std::string& description() const { return description_; }

  // `source` is in the terms of dialect.h. An error holds NVRTC's messages.
  absl::StatusOr<Output> Compile(const std::string& source) const;

 private:
  Compiler() = default;

  std::string description_;
  std::string target_option_;
  bool makes_ptx_ = false;
};

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_COMPILER_H_
