// One NVIDIA GPU. Thread-safe. Both functions need cuInit first.

#ifndef ENGINE_BACKENDS_GPU_CUDA_DEVICE_H_
#define ENGINE_BACKENDS_GPU_CUDA_DEVICE_H_

#include <cuda.h>

#include <memory>

#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

// It takes no context, and so none of the device's memory.
absl::StatusOr<DeviceInfo> DescribeDevice(CUdevice device);

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(CUdevice device);

}  // namespace inferry::gpu::cuda

#endif  // ENGINE_BACKENDS_GPU_CUDA_DEVICE_H_
