// A libcuda.so.1 with no GPU, for the code that otherwise runs only on one. It
// tracks contexts, memory, streams and captures, and fails on request. Kernels
// do nothing. Loaded first, it also stands in for the handles of cuDNN and
// cuBLASLt, and multiplies f32 matrices. Thread-safe.
//
// A kernel faults once the file that $INFERRY_STAND_IN_FAULT names exists.
// $INFERRY_STAND_IN_MEBIBYTES is the memory that the device says it has.

#ifndef TESTS_ENGINE_GPU_CUDA_STAND_IN_STAND_IN_H_
#define TESTS_ENGINE_GPU_CUDA_STAND_IN_STAND_IN_H_

#include <cuda.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>

namespace inferry::gpu::cuda {

struct StandIn {
  // What each of cuBLASLt's candidates takes.
  static constexpr std::array kMilliseconds = {3.0F, 1.0F, 2.0F};

  // Forgets its settings, its fault and its counts, but not what is alive.
  static StandIn& Reset();
  static StandIn& Get();

  // Does `work` now, or whenever the graph that is being captured is launched.
  static CUresult Enqueue(CUstream stream, float milliseconds,
                          const std::function<void()>& work);

  std::atomic<int> driver_version = CUDA_VERSION;
  std::atomic<size_t> cudnn_version = 91900;
  std::atomic<CUresult> fault = CUDA_SUCCESS;  // Every later call gives it.
  std::atomic<bool> fails_products = false;
  std::atomic<bool> fails_captures = false;
  std::atomic<bool> is_slow = false;  // A stream is never found finished.

  std::atomic<int> captures = 0;
  std::atomic<int> graph_launches = 0;
  std::atomic<int> kernel_launches = 0;
  std::atomic<int> blocking_waits = 0;
  std::atomic<int> timings = 0;
  std::atomic<int> last_candidate = -1;
};

// Allocations, streams, events, graphs and modules.
int CountLiveHandles();

}  // namespace inferry::gpu::cuda

#endif  // TESTS_ENGINE_GPU_CUDA_STAND_IN_STAND_IN_H_
