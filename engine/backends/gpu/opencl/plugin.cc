// The OpenCL driver's entry point: the devices of every platform.

#include <CL/cl_ext.h>

#include <string>
#include <utility>
#include <vector>

#include "engine/backends/gpu/opencl/device.h"
#include "engine/base/status.h"

namespace inferry::gpu::opencl {
namespace {

struct Found {
  cl_device_id id;
  DeviceInfo info;
};

absl::Status AddDevices(cl_platform_id platform, std::vector<Found>& found) {
  cl_uint count = 0;
  const cl_int code =
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  // A vendor's driver may be installed without its hardware.
  if (code == CL_DEVICE_NOT_FOUND) return absl::OkStatus();
  RETURN_IF_ERROR(Check(code, "clGetDeviceIDs"));
  std::vector<cl_device_id> ids(count);
  RETURN_IF_ERROR(Check(
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr),
      "clGetDeviceIDs"));
  for (cl_device_id id : ids) {
    ASSIGN_OR_RETURN(DeviceInfo info, Describe(id));
    found.push_back({id, std::move(info)});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Found>> FindDevices(
    std::vector<std::string>& warnings) {
  cl_uint count = 0;
  const cl_int code = clGetPlatformIDs(0, nullptr, &count);
  if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0)) {
    return absl::FailedPreconditionError(
        "no OpenCL platform is installed; install your GPU vendor's, which "
        "registers itself in /etc/OpenCL/vendors");
  }
  RETURN_IF_ERROR(Check(code, "clGetPlatformIDs"));
  std::vector<cl_platform_id> platforms(count);
  RETURN_IF_ERROR(Check(clGetPlatformIDs(count, platforms.data(), nullptr),
                        "clGetPlatformIDs"));
  std::vector<Found> found;
  for (size_t i = 0; i < platforms.size(); ++i) {
    // One vendor's broken driver must not hide the others.
    if (const absl::Status status = AddDevices(platforms[i], found);
        !status.ok())
      warnings.push_back(absl::StrCat("OpenCL platform ", i,
                                      " is left out: ", status.message()));
  }
  if (found.empty() && !warnings.empty())
    return absl::FailedPreconditionError(warnings.front());
  std::vector<Found> ordered;
  for (const bool is_gpu : {true, false}) {
    for (const Found& device : found) {
      if (device.info.is_gpu == is_gpu) ordered.push_back(device);
    }
  }
  return ordered;
}

class OpenClDriver : public Driver {
 public:
  absl::StatusOr<std::vector<DeviceInfo>> List() override {
    RETURN_IF_ERROR(found_.status());
    std::vector<DeviceInfo> infos;
    infos.reserve(found_->size());
    for (const Found& device : *found_) infos.push_back(device.info);
    return infos;
  }

  std::vector<std::string> Warnings() const override { return warnings_; }

  absl::StatusOr<std::unique_ptr<Device>> Open(int index) override {
    RETURN_IF_ERROR(found_.status());
    return OpenDevice((*found_)[index].id);
  }

 private:
  std::vector<std::string> warnings_;
  const absl::StatusOr<std::vector<Found>> found_ = FindDevices(warnings_);
};

}  // namespace
}  // namespace inferry::gpu::opencl

inferry::gpu::Driver* InferryGpuDriver2() {
  static auto* driver = new inferry::gpu::opencl::OpenClDriver;
  return driver;
}
