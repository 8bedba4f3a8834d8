// What a network tells about itself. Plain values.

#ifndef ENGINE_RUNTIME_REPORT_H_
#define ENGINE_RUNTIME_REPORT_H_

#include <chrono>
#include <cstddef>
#include <string>

namespace inferry {

struct StepReport {
  // Steps of one segment are planned together. A new segment starts after a
  // step whose output sizes depend on data.
  int segment = 0;
  std::string node;       // Its name in the model's file.
  std::string operation;  // "Conv 3x3 /2 +residual +relu".
  std::string output;     // "f32[batch, 56, 56, 64]".
  // "cpu" or "reference"; "view" for a step that moves no data, and "control"
  // for one that only reads sizes or chooses a branch.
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
  size_t weight_bytes = 0;  // Packed weights and other constants.
  size_t plan_bytes = 0;    // The plan cache.
  size_t arena_bytes = 0;   // The largest arena that a cached plan needs.
};

}  // namespace inferry

#endif  // ENGINE_RUNTIME_REPORT_H_
