// Finding GPUs through the drivers' plug-ins, which lie beside the program or
// in $INFERRY_PLUGIN_DIR. Thread-safe.

#ifndef ENGINE_BACKENDS_GPU_DEVICE_DRIVERS_H_
#define ENGINE_BACKENDS_GPU_DEVICE_DRIVERS_H_

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu {

// In the order in which "gpu" tries them.
inline constexpr std::array<const char*, 2> kDriverNames = {"cuda", "opencl"};

// At least one, or FailedPrecondition with what is missing.
absl::StatusOr<std::vector<DeviceInfo>> ListDevices(const std::string& driver);

// The first driver that has a real GPU. Fails unless it has more than `index`.
absl::StatusOr<std::string> DriverOfGpu(int index);

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const std::string& driver,
                                                   int index);

// As Driver::Warnings.
std::vector<std::string> WarningsOf(const std::string& driver);

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_DEVICE_DRIVERS_H_
