// What cuDNN and NVRTC look up in the driver by name, beyond what our plug-in
// calls. Without cuda.h, which would rename some.

namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 801;

int any_handle = 0;

}  // namespace

#define INFERRY_GIVES(name, result) \
  extern "C" int name() { return result; }
#define INFERRY_MAKES(name)            \
  extern "C" int name(void** handle) { \
    *handle = &any_handle;             \
    return kSuccess;                   \
  }

// NOLINTBEGIN(readability-identifier-naming): they are NVIDIA's names.
INFERRY_MAKES(cuLibraryLoadData)
INFERRY_MAKES(cuLibraryGetKernel)
INFERRY_GIVES(cuKernelSetAttribute, kSuccess)
INFERRY_GIVES(cuLibraryUnload, kSuccess)
INFERRY_GIVES(cuCtxGetCurrent, kNotSupported)
INFERRY_GIVES(cuCtxGetLimit, kNotSupported)
INFERRY_GIVES(cuCtxPopCurrent, kNotSupported)
INFERRY_GIVES(cuCtxPushCurrent, kNotSupported)
INFERRY_GIVES(cuGetExportTable, kNotSupported)
INFERRY_GIVES(cuKernelGetAttribute, kNotSupported)
INFERRY_GIVES(cuLaunchCooperativeKernel, kNotSupported)
INFERRY_GIVES(cuLaunchKernelEx, kNotSupported)
INFERRY_GIVES(cuLinkAddData, kNotSupported)
INFERRY_GIVES(cuLinkComplete, kNotSupported)
INFERRY_GIVES(cuLinkCreate, kNotSupported)
INFERRY_GIVES(cuLinkDestroy, kNotSupported)
INFERRY_GIVES(cuLibraryLoadFromFile, kNotSupported)
INFERRY_GIVES(cuOccupancyMaxPotentialClusterSize, kNotSupported)
INFERRY_GIVES(cuStreamGetCtx, kNotSupported)
// NOLINTEND(readability-identifier-naming)
