// Times real cuDNN as it plans attention at new sizes, for a GPU that it is
// only told about. The stand-in driver takes the kernels, so their loading is
// not in it.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "engine/backends/gpu/cuda/candidates.h"
#include "tests/engine/gpu/cuda/support/described_gpu.h"

namespace inferry::gpu::cuda {
namespace {

// As in a base-size encoder.
AttentionSpec SpecOf(int64_t batch, int64_t length) {
  constexpr int64_t kHeads = 12;
  constexpr int64_t kDepth = 64;
  const AttentionSpec::Strides strides = {length * kHeads * kDepth, kDepth,
                                          kHeads * kDepth, 1};
  return {{DType::kF16}, batch,   kHeads,
          length,        length,  kDepth,
          kDepth,        0.125F,  strides,
          strides,       strides, AttentionSpec::Strides{length, 0, 0, 1},
          strides};
}

absl::Status TimePlanning(int capability) {
  CUcontext context = nullptr;
  CUDA_TRY(cuDevicePrimaryCtxRetain, &context, 0);
  CUDA_TRY(cuCtxSetCurrent, context);
  ASSIGN_OR_RETURN(const Descriptor gpu, DescribeGpu(capability));
  CandidateFinder finder(nullptr, nullptr, ViewOf(gpu));
  std::vector<double> times;
  for (const int64_t batch : {1, 2, 6, 64}) {
    for (const int64_t length : {128, 8, 13, 32, 77, 197, 256, 509}) {
      const auto start = std::chrono::steady_clock::now();
      ASSIGN_OR_RETURN(const Candidates found,
                       finder.Find(SpecOf(batch, length), false));
      if (found.count == 0) return Unsupported("no engine takes it");
      RETURN_IF_ERROR(found.make(0).status());
      times.push_back(std::chrono::duration<double, std::milli>(
                          std::chrono::steady_clock::now() - start)
                          .count());
    }
  }
  std::sort(times.begin() + 1, times.end());
  std::printf(
      "sm_%d: the first size %.0f ms; %zu more: median %.2f ms, longest %.2f "
      "ms, %td over 5 ms\n",
      capability, times[0], times.size() - 1, times[times.size() / 2],
      times.back(),
      std::count_if(times.begin() + 1, times.end(),
                    [](double time) { return time > 5; }));
  return absl::OkStatus();
}

}  // namespace
}  // namespace inferry::gpu::cuda

int main() {
  for (const int capability :
       {inferry::gpu::cuda::kAmpere, inferry::gpu::cuda::kHopper}) {
    const absl::Status status = inferry::gpu::cuda::TimePlanning(capability);
    if (status.ok()) continue;
    std::puts(status.ToString().c_str());
    return 1;
  }
  return 0;
}
