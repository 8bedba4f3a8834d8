#include "engine/backends/gpu/device/drivers.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"

namespace inferry::gpu {
namespace {

template <typename... Parts>
absl::Status Missing(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

std::filesystem::path PluginFolder() {
  if (const char* folder = std::getenv("INFERRY_PLUGIN_DIR")) return folder;
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
}

// A plug-in is never unloaded: its libraries start threads of their own.
absl::StatusOr<Driver*> LoadDriver(const std::string& name) {
  const std::string path = PluginFolder() / ("inferry-" + name + ".so");
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    return Missing("this build has no ", name, " driver: there is no ", path);
  }
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    return Missing("the ", name, " driver does not load: ", dlerror());
  }
  auto* entry = reinterpret_cast<decltype(InferryGpuDriver2)*>(
      dlsym(plugin, "InferryGpuDriver2"));
  if (entry == nullptr) return Missing(path, " is of another Inferry release");
  return entry();
}

absl::Status CheckIndex(int index, int64_t count, const std::string& driver) {
  if (index < count) return absl::OkStatus();
  return Missing("the ", driver, " driver finds ", count,
                 count == 1 ? " device" : " devices",
                 ", numbered from 0; see `inferry contexts`");
}

}  // namespace

absl::StatusOr<std::vector<DeviceInfo>> ListDevices(const std::string& driver) {
  ASSIGN_OR_RETURN(Driver* const loaded, LoadDriver(driver));
  ASSIGN_OR_RETURN(std::vector<DeviceInfo> devices, loaded->List());
  if (devices.empty())
    return Missing("the ", driver, " driver finds no device");
  return devices;
}

std::vector<std::string> WarningsOf(const std::string& driver) {
  const absl::StatusOr<Driver*> loaded = LoadDriver(driver);
  return loaded.ok() ? (*loaded)->Warnings() : std::vector<std::string>();
}

absl::StatusOr<std::string> DriverOfGpu(int index) {
  std::vector<std::string> reasons;
  for (const char* driver : kDriverNames) {
    const absl::StatusOr<std::vector<DeviceInfo>> devices = ListDevices(driver);
    if (!devices.ok()) {
      reasons.emplace_back(devices.status().message());
    } else if (!devices->front().is_gpu) {
      reasons.push_back(
          absl::StrCat(driver, ":0 is a processor, ", devices->front().name));
    } else {
      RETURN_IF_ERROR(CheckIndex(
          index, std::ranges::count_if(*devices, &DeviceInfo::is_gpu), driver));
      return driver;
    }
  }
  return Missing("no GPU is found: ", absl::StrJoin(reasons, "; "));
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const std::string& driver,
                                                   int index) {
  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> devices, ListDevices(driver));
  RETURN_IF_ERROR(CheckIndex(index, std::ssize(devices), driver));
  ASSIGN_OR_RETURN(Driver* const loaded, LoadDriver(driver));
  return loaded->Open(index);
}

}  // namespace inferry::gpu
