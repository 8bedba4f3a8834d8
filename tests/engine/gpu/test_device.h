// A real device, changed so that tests reach what it does not do itself.

#ifndef TESTS_ENGINE_GPU_TEST_DEVICE_H_
#define TESTS_ENGINE_GPU_TEST_DEVICE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/backends/gpu/driver/driver.h"

namespace inferry::test {

// Outlives its device. Set it before a run.
struct DeviceRig {
  // Whether it has a routine for every spec, in plain loops on the host that
  // follow routines.h, or for none.
  bool has_routines = false;
  bool has_attention = true;  // Among those.
  bool records = false;
  // Its routines cannot be planned, or cannot start.
  bool fails_to_plan = false;
  bool fails_to_launch = false;
  // Larger allocations fail only once a stream copies into them.
  size_t largest_lazy_allocation = SIZE_MAX;
  std::atomic<size_t> largest_allocation = SIZE_MAX;
  size_t memory_bytes = 0;  // If it is to have less than the real one.
  bool is_gpu = true;
  // A kernel whose source has this text is not launched.
  std::string lost_kernel;
  bool loses_recordings = false;
  // On its streams' clock, which nothing else moves.
  std::chrono::milliseconds launch_time = {};
  std::function<void()> tune;  // If set, it tunes, and calls this meanwhile.
  std::function<void()> on_refusal;  // Of an allocation.
  std::function<void()> on_freeing_staging;

  std::atomic<int> compilations = 0;
  std::atomic<int> replays = 0;
  std::atomic<size_t> downloaded_bytes = 0;
  std::vector<gpu::Epilogue> epilogues;
  int attentions = 0;
  int widening_products = 0;
  std::atomic<void*> too_large = nullptr;
};

std::unique_ptr<gpu::Device> MakeTestDevice(DeviceRig& rig);

}  // namespace inferry::test

#endif  // TESTS_ENGINE_GPU_TEST_DEVICE_H_
