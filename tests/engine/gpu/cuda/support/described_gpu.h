// A GPU that cuDNN is only told about. Thread-safe.

#ifndef TESTS_ENGINE_GPU_CUDA_SUPPORT_DESCRIBED_GPU_H_
#define TESTS_ENGINE_GPU_CUDA_SUPPORT_DESCRIBED_GPU_H_

#include <string>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/cuda/cudnn_descriptor.h"

namespace inferry::gpu::cuda {

inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;

// An A100 or an H100, in the form in which cuDNN stores a device.
inline absl::StatusOr<Descriptor> DescribeGpu(int capability) {
  const bool is_hopper = capability == kHopper;
  const std::string json = absl::Substitute(
      R"({"deviceVer": $0, "multiProcessorCount": $1,
          "maxSharedMemoryPerBlockOptin": $2, "driverVer": $3,
          "deviceName": "GPU", "cudaDeviceId": 0, "pciDeviceId": 0,
          "maxGridSize": [2147483647, 65535, 65535], "warpSize": 32,
          "maxBlockSize": [1024, 1024, 64], "maxThreadsPerBlock": 1024,
          "maxThreadsPerSM": 2048, "maxCtasPerSM": 32, "regsPerBlock": 65536,
          "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
          "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 41943040,
          "totalGlobalMem": 85899345920, "smClockRateKHz": 1410000,
          "memClockRateKHz": 1593000, "isTccDriver": 0,
          "supportCoopLaunch": 1, "memoryBusWidth": 5120,
          "oversizedSharedMemoryPerBlock": 0})",
      10 * capability, is_hopper ? 132 : 108, is_hopper ? 232448 : 166912,
      CUDA_VERSION);
  return Describe(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
                  {{CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, json.c_str(),
                    json.size() + 1}});
}

}  // namespace inferry::gpu::cuda

#endif  // TESTS_ENGINE_GPU_CUDA_SUPPORT_DESCRIBED_GPU_H_
