// The second stage of compiling, done once for each set of sizes: a segment's
// kernels bound to shapes, and its tensors placed in one arena.

#ifndef ENGINE_RUNTIME_PLAN_H_
#define ENGINE_RUNTIME_PLAN_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/runtime/program.h"

namespace inferry {

class DevicePlan;

// Immutable and thread-safe. Its program must outlive it.
class Plan {
 public:
  // Where a tensor is during a run.
  struct Place {
    enum Kind : uint8_t { kNowhere, kArena, kImport, kResult, kConstant };

    Kind kind = kNowhere;
    size_t index = 0;  // Among those of its kind, but for the arena.
    size_t offset = 0;
    int64_t pitch = 0;
  };

  struct Export {
    Place place;
    Shape shape;
  };

  struct BoundStep {
    StepTiming TimeSince(std::chrono::steady_clock::time_point start) const;

    const Step* step;
    Launch launch;
    std::vector<Place> places;  // Inputs, then outputs.
    TensorType output;
    double flops = 0;
  };

  // InvalidArgument, naming the node, if the segment cannot take `imports`.
  // `admit` may refuse it by its run_bytes() and work(), before any kernel is
  // bound.
  using Admission = absl::FunctionRef<absl::Status(const Plan&)>;
  static absl::StatusOr<Plan> Create(const Program& program,
                                     const Segment& segment,
                                     std::span<const Tensor> imports,
                                     SymbolValues& symbols, Admission admit);

  size_t arena_bytes() const { return arena_bytes_; }
  // The arena and the exports together.
  size_t run_bytes() const { return run_bytes_; }
  // Of one run, as a ProbeBudget counts it.
  double work() const { return work_; }
  // What the plan itself holds.
  size_t bytes() const { return bytes_; }

  // Those that do any work.
  const std::vector<BoundStep>& steps() const { return steps_; }
  // The tensors that outlive a run, and the exports among them and the imports.
  const std::vector<TensorType>& results() const { return results_; }
  const std::vector<Export>& exports() const { return exports_; }
  absl::StatusOr<std::vector<Tensor>> AllocateResults() const;
  std::vector<Tensor> Exports(std::span<const Tensor> imports,
                              std::span<const Tensor> results) const;

  // What runs it, if its segment is on a device; else null.
  const DevicePlan* device() const { return device_.get(); }

  // On the host. Returns the segment's exports, none of which lies in `arena`.
  // Adds each step to `timings` unless that is null.
  absl::StatusOr<std::vector<Tensor>> Run(
      std::span<const Tensor> imports, std::byte* arena, Team& team,
      std::vector<StepTiming>* timings) const;
  // The same, but it writes over `results`, which AllocateResults gave.
  absl::Status RunInto(std::span<const Tensor> imports,
                       std::span<const Tensor> results, std::byte* arena,
                       Team& team, std::vector<StepTiming>* timings) const;

 private:
  class Planner;

  const Tensor& TensorAt(const Place& place, std::span<const Tensor> imports,
                         std::span<const Tensor> results) const;

  const Program* program_ = nullptr;
  std::shared_ptr<const DevicePlan> device_;
  std::vector<BoundStep> steps_;
  std::vector<TensorType> results_;
  std::vector<Export> exports_;
  size_t arena_bytes_ = 0;
  size_t run_bytes_ = 0;
  double work_ = 0;
  size_t bytes_ = 0;
};

// OK if a run that needs `bytes` is within `limit`.
absl::Status CheckRunBytes(size_t bytes, size_t limit);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_PLAN_H_
