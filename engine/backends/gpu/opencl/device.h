// One OpenCL device. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_OPENCL_DEVICE_H_
#define ENGINE_BACKENDS_GPU_OPENCL_DEVICE_H_

#include <memory>

#include "engine/backends/gpu/driver/driver.h"
#include "engine/backends/gpu/opencl/handles.h"

namespace inferry::gpu::opencl {

absl::StatusOr<DeviceInfo> Describe(cl_device_id id);
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(cl_device_id id);

}  // namespace inferry::gpu::opencl

#endif  // ENGINE_BACKENDS_GPU_OPENCL_DEVICE_H_
