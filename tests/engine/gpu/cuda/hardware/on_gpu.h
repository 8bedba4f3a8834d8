// The fixture of tests that need cuda:0. For the main thread only.

#ifndef TESTS_ENGINE_GPU_CUDA_HARDWARE_ON_GPU_H_
#define TESTS_ENGINE_GPU_CUDA_HARDWARE_ON_GPU_H_

#include <gtest/gtest.h>

#include "engine/backends/gpu/driver/driver.h"

namespace inferry::gpu::cuda {

// Skips where there is no GPU, or fails if INFERRY_REQUIRE_GPU is set.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override;

  // All tests share these.
  Driver* driver = nullptr;
  Device* device = nullptr;
};

}  // namespace inferry::gpu::cuda

#endif  // TESTS_ENGINE_GPU_CUDA_HARDWARE_ON_GPU_H_
