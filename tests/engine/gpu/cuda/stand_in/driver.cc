// The driver's functions. Their names and signatures are those of cuda.h.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/engine/gpu/cuda/stand_in/stand_in.h"

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name,
// performance-no-int-to-ptr)
struct CUgraph_st {
  float milliseconds = 0;
  std::vector<std::function<void()>> works;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  float clock = 0;
  std::optional<CUgraph_st> capture;
};
struct CUevent_st {
  bool blocks = false;
  float clock = 0;
};
struct CUmod_st {};
struct CUfunc_st {};
struct CUctx_st {};

namespace {

using inferry::gpu::cuda::StandIn;

CUctx_st primary_context;
CUfunc_st any_function;
thread_local CUcontext current_context = nullptr;
std::atomic<int> live_handles = 0;
std::mutex memory_mutex;
std::map<CUdeviceptr, size_t> allocations;

CUresult Enter() {
  StandIn& state = StandIn::Get();
  const char* const file = std::getenv("INFERRY_STAND_IN_FAULT");
  if (file != nullptr && access(file, F_OK) == 0)
    state.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  return current_context == nullptr ? CUDA_ERROR_INVALID_CONTEXT
                                    : state.fault.load();
}

template <typename T>
CUresult Make(T** handle, T value = {}) {
  if (const CUresult result = Enter(); result != CUDA_SUCCESS) return result;
  *handle = new T(std::move(value));
  ++live_handles;
  return CUDA_SUCCESS;
}

template <typename T>
CUresult Destroy(T* handle) {
  delete handle;
  --live_handles;
  return Enter();
}

bool IsAllocated(CUdeviceptr address, size_t bytes) {
  const std::scoped_lock lock(memory_mutex);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return false;
  --found;
  return address + bytes <= found->first + found->second;
}

void* At(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult Copy(void* to, const void* from, size_t bytes, CUdeviceptr on_device,
              CUstream stream) {
  if (!IsAllocated(on_device, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return StandIn::Enqueue(stream, 0, [=] { std::memmove(to, from, bytes); });
}

template <typename T, typename Value>
CUresult Give(T* to, Value value) {
  *to = value;
  return CUDA_SUCCESS;
}

}  // namespace

namespace inferry::gpu::cuda {

StandIn& StandIn::Get() {
  static StandIn state;
  return state;
}

StandIn& StandIn::Reset() { return *std::construct_at(&Get()); }

CUresult StandIn::Enqueue(CUstream stream, float milliseconds,
                          const std::function<void()>& work) {
  if (const CUresult result = Enter(); result != CUDA_SUCCESS) return result;
  if (stream->capture) {
    stream->capture->milliseconds += milliseconds;
    stream->capture->works.push_back(work);
  } else {
    stream->clock += milliseconds;
    work();
  }
  return CUDA_SUCCESS;
}

int CountLiveHandles() { return live_handles; }

}  // namespace inferry::gpu::cuda

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) {
  return Give(version, StandIn::Get().driver_version.load());
}
CUresult cuGetErrorName(CUresult result, const char** name) {
  return Give(name, result == CUDA_ERROR_ILLEGAL_ADDRESS
                        ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                        : "CUDA_ERROR");
}
CUresult cuGetErrorString(CUresult, const char** text) {
  return Give(text, "the stand-in fails");
}

CUresult cuDeviceGetCount(int* count) { return Give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int index) {
  return Give(device, index);
}
CUresult cuDeviceGetName(char* name, int room, CUdevice) {
  std::strncpy(name, "Stand-in", room);
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  const char* const mebibytes = std::getenv("INFERRY_STAND_IN_MEBIBYTES");
  return Give(
      bytes,
      (mebibytes != nullptr ? std::strtoul(mebibytes, nullptr, 10) : 1024)
          << 20);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute what, CUdevice) {
  return Give(value,
              what == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return Give(context, &primary_context);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) {
  return Give(&current_context, context);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  constexpr size_t kAlignment = 256;
  if (const CUresult result = Enter(); result != CUDA_SUCCESS) return result;
  *address = reinterpret_cast<CUdeviceptr>(
      std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment));
  ++live_handles;
  const std::scoped_lock lock(memory_mutex);
  allocations[*address] = bytes;
  return CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) {
  const std::scoped_lock lock(memory_mutex);
  if (allocations.erase(address) == 0) return CUDA_ERROR_INVALID_VALUE;
  std::free(At(address));
  --live_handles;
  return CUDA_SUCCESS;
}
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, bytes);
  *memory = At(address);
  return result;
}
CUresult cuMemFreeHost(void* memory) {
  return cuMemFree(reinterpret_cast<CUdeviceptr>(memory));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes,
                           CUstream stream) {
  return Copy(At(to), from, bytes, to, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return Copy(to, At(from), bytes, from, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return Copy(At(to), At(from), bytes, to, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes,
                         CUstream stream) {
  if (!IsAllocated(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return StandIn::Enqueue(stream, 0,
                          [=] { std::memset(At(to), value, bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return Make(stream); }
CUresult cuStreamDestroy(CUstream stream) { return Destroy(stream); }
CUresult cuStreamQuery(CUstream stream) {
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return StandIn::Get().is_slow ? CUDA_ERROR_NOT_READY : Enter();
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  ++StandIn::Get().captures;
  stream->capture.emplace();
  return Enter();
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const std::optional<CUgraph_st> captured =
      std::exchange(stream->capture, std::nullopt);
  if (!captured) return CUDA_ERROR_ILLEGAL_STATE;
  return StandIn::Get().fails_captures ? CUDA_ERROR_STREAM_CAPTURE_UNJOINED
                                       : Make(graph, *captured);
}
CUresult cuGraphDestroy(CUgraph graph) { return Destroy(graph); }
CUresult cuGraphInstantiateWithFlags(
    CUgraphExec* made, CUgraph graph,
    unsigned long long) {  // NOLINT(google-runtime-int)
  return Make(made, CUgraphExec_st{*graph});
}
CUresult cuGraphExecDestroy(CUgraphExec graph) { return Destroy(graph); }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  ++StandIn::Get().graph_launches;
  return StandIn::Enqueue(stream, graph->milliseconds, [graph] {
    for (const auto& work : graph->works) work();
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return Make(event, CUevent_st{(flags & CU_EVENT_BLOCKING_SYNC) != 0});
}
CUresult cuEventDestroy(CUevent event) { return Destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->clock = stream->clock;
  return Enter();
}
CUresult cuEventSynchronize(CUevent event) {
  if (event->blocks) ++StandIn::Get().blocking_waits;
  return Enter();
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  ++StandIn::Get().timings;
  return Give(milliseconds, end->clock - start->clock);
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return Make(module);
}
CUresult cuModuleUnload(CUmodule module) { return Destroy(module); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return Give(function, &any_function);
}
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, unsigned, CUstream stream, void**,
                        void**) {
  return StandIn::Enqueue(stream, 0, [] { ++StandIn::Get().kernel_launches; });
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name,
// performance-no-int-to-ptr)
