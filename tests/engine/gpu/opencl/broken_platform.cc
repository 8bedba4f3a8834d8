// An OpenCL vendor's driver that cannot list its devices.

#include <CL/cl_icd.h>

#include <cstring>

namespace {

cl_int GetInfo(cl_platform_id /*platform*/, cl_platform_info /*name*/,
               size_t room, void* value, size_t* size) {
  // The one answer that the loader insists on does for every question.
  static constexpr char kAnswer[] = "cl_khr_icd";
  if (size != nullptr) *size = sizeof(kAnswer);
  if (value != nullptr && room >= sizeof(kAnswer))
    std::memcpy(value, kAnswer, sizeof(kAnswer));
  return CL_SUCCESS;
}

cl_int GetDevices(cl_platform_id /*platform*/, cl_device_type /*type*/,
                  cl_uint /*room*/, cl_device_id* /*devices*/,
                  cl_uint* /*count*/) {
  return CL_OUT_OF_HOST_MEMORY;
}

cl_int GetPlatforms(cl_uint /*room*/, cl_platform_id* platforms,
                    cl_uint* count) {
  static cl_icd_dispatch calls = {.clGetPlatformInfo = GetInfo,
                                  .clGetDeviceIDs = GetDevices};
  // A platform begins with the address of its calls.
  static cl_icd_dispatch* platform = &calls;
  if (count != nullptr) *count = 1;
  if (platforms != nullptr)
    *platforms = reinterpret_cast<cl_platform_id>(&platform);
  return CL_SUCCESS;
}

}  // namespace

void* clGetExtensionFunctionAddress(const char* name) {
  if (std::strcmp(name, "clGetPlatformInfo") == 0)
    return reinterpret_cast<void*>(GetInfo);
  return std::strcmp(name, "clIcdGetPlatformIDsKHR") == 0
             ? reinterpret_cast<void*>(GetPlatforms)
             : nullptr;
}
