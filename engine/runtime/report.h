// What a network tells about itself. Plain values.

#ifndef ENGINE_RUNTIME_REPORT_H_
#define ENGINE_RUNTIME_REPORT_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <string>

namespace inferry {

struct StepReport {
  // The next number starts after a step whose output sizes depend on data.
  int segment = 0;
  std::string node;       // Its name in the model's file.
  std::string operation;  // "Conv 3x3 /2 +residual +relu".
  std::string output;     // "f32[batch, 56, 56, 64]".
  // "cpu", "reference" or a device, as in "cuda:0"; "view" for a step that
  // moves no data, and "control" for one that only reads sizes or chooses a
  // branch.
  std::string backend;
  std::string method;  // "Winograd 4x4", where the back end has a choice.
};

// One step of one run.
struct StepTiming {
  StepReport step;  // With the sizes of this run.
  // Of its products, counted as direct convolution would do them.
  double flops = 0;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration;
};

struct MemoryReport {
  MemoryReport& operator+=(const MemoryReport& other) {
    weight_bytes += other.weight_bytes;
    plan_bytes += other.plan_bytes;
    arena_bytes += other.arena_bytes;
    for (const auto& [context, bytes] : other.device_weight_bytes)
      device_weight_bytes[context] += bytes;
    weight_bytes_off_host += other.weight_bytes_off_host;
    return *this;
  }

  size_t weight_bytes_on_host() const {
    return weight_bytes - weight_bytes_off_host;
  }

  size_t weight_bytes = 0;  // Packed weights and other constants.
  size_t plan_bytes = 0;    // The plan cache.
  size_t arena_bytes = 0;   // The arenas that its runs have, or had last.
  // Of the weights, those on each device, by its context's name.
  std::map<std::string, size_t> device_weight_bytes;
  size_t weight_bytes_off_host = 0;  // On those with memory of their own.
};

struct DeviceReport {
  std::string context;      // "cuda:0".
  std::string description;  // "NVIDIA H100 80GB HBM3".
  int lanes = 0;            // How many runs may overlap.
  size_t capacity_bytes = 0;
  // What this process holds, the libraries' own memory aside.
  size_t weight_bytes = 0;
  size_t working_bytes = 0;
  std::chrono::steady_clock::duration busy_time;  // With a run in progress.
  // Each of these has only cost time.
  uint64_t failed_routines = 0;
  uint64_t failed_recordings = 0;
  uint64_t failed_sieves = 0;
  std::string fault;  // Empty, unless it is broken until the process restarts.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_REPORT_H_
