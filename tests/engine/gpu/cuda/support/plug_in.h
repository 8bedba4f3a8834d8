// Loads inferry-cuda.so, from $INFERRY_PLUGIN_DIR or else the build folder.
// Thread-safe.

#ifndef TESTS_ENGINE_GPU_CUDA_SUPPORT_PLUG_IN_H_
#define TESTS_ENGINE_GPU_CUDA_SUPPORT_PLUG_IN_H_

#include "absl/status/statusor.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

// FailedPrecondition if, and only if, NVIDIA's driver is what is missing.
absl::StatusOr<Driver*> LoadPlugIn();

}  // namespace inferry::gpu::cuda

#endif  // TESTS_ENGINE_GPU_CUDA_SUPPORT_PLUG_IN_H_
