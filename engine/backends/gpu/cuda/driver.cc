// The plug-in's entry point.

#include "engine/backends/gpu/driver/driver.h"

#include <memory>
#include <utility>
#include <vector>

#include "engine/backends/gpu/cuda/calls.h"
#include "engine/backends/gpu/cuda/device.h"

namespace inferry::gpu::cuda {
namespace {

// CUDA writes version 13.0 as 13000.
constexpr int MajorOf(int version) { return version / 1000; }

// Starts CUDA, which may be done any number of times.
absl::StatusOr<int> CountDevices() {
  if (const absl::Status status = CUDA_STATUS(cuInit, 0); !status.ok())
    return absl::FailedPreconditionError(status.message());
  int version = 0;
  CUDA_TRY(cuDriverGetVersion, &version);
  if (MajorOf(version) < MajorOf(CUDA_VERSION)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "NVIDIA's driver is for CUDA ", MajorOf(version),
        ", but Inferry is built for CUDA ", MajorOf(CUDA_VERSION)));
  }
  // Their fused attention has known faults.
  if (const size_t cudnn = cudnnGetVersion(); cudnn == 91000 || cudnn == 91001)
    return absl::FailedPreconditionError(
        "cuDNN 9.10.0 and 9.10.1 can give wrong answers; install 9.10.2 or "
        "later");
  int count = 0;
  CUDA_TRY(cuDeviceGetCount, &count);
  return count;
}

class CudaDriver final : public Driver {
 public:
  absl::StatusOr<std::vector<DeviceInfo>> List() override {
    ASSIGN_OR_RETURN(const int count, CountDevices());
    std::vector<DeviceInfo> devices(count);
    for (int index = 0; index < count; ++index) {
      CUdevice device = 0;
      CUDA_TRY(cuDeviceGet, &device, index);
      ASSIGN_OR_RETURN(devices[index], DescribeDevice(device));
    }
    return devices;
  }

  absl::StatusOr<std::unique_ptr<Device>> Open(int index) override {
    ASSIGN_OR_RETURN(const int count, CountDevices());
    if (index < 0 || index >= count) {
      return absl::FailedPreconditionError(absl::StrCat(
          "there is no CUDA device ", index, "; this machine has ", count));
    }
    CUdevice device = 0;
    CUDA_TRY(cuDeviceGet, &device, index);
    return CatchExceptions([&] { return OpenDevice(device); });
  }
};

}  // namespace
}  // namespace inferry::gpu::cuda

inferry::gpu::Driver* InferryGpuDriver2() {
  static auto* const kDriver = new inferry::gpu::cuda::CudaDriver();
  return kDriver;
}
