#include "tests/engine/gpu/cuda/support/plug_in.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace inferry::gpu::cuda {

absl::StatusOr<Driver*> LoadPlugIn() {
  const char* folder = std::getenv("INFERRY_PLUGIN_DIR");
  const std::string path =
      absl::StrCat(folder ? folder : INFERRY_PLUGIN_DIR, "/inferry-cuda.so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "InferryGpuDriver2") : nullptr;
  if (!entry) {
    const std::string error = dlerror();
    return absl::StartsWith(error, "libcuda.so.1:")
               ? absl::FailedPreconditionError(error)
               : absl::InternalError(error);
  }
  return reinterpret_cast<decltype(&InferryGpuDriver2)>(entry)();
}

}  // namespace inferry::gpu::cuda
