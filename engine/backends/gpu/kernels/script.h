// The kernels and routines that make one step, before they have addresses.

#ifndef ENGINE_BACKENDS_GPU_KERNELS_SCRIPT_H_
#define ENGINE_BACKENDS_GPU_KERNELS_SCRIPT_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/backends/backend.h"
#include "engine/backends/gpu/driver/driver.h"
#include "engine/backends/gpu/kernels/kernel_writer.h"
#include "engine/backends/gpu/kernels/view.h"

namespace inferry::gpu {

class Gpu;
struct Resident;

// What a step is given in a run, besides its tensors.
struct StepRun {
  Stream& stream;
  Address scratch;  // Launch::scratch_bytes.
  // An i64 that starts as 0, where a kernel leaves an index that is out of
  // range. Set if the launch has an `indexed_size`.
  Address fault;
  bool is_recorded = false;
};

// The first error sticks, and Finish returns it. Not thread-safe.
class Script {
 public:
  // Gives back, when it ends, the scratch that was taken during its life.
  class Scope {
   public:
    explicit Scope(Script& script)
        : script_(script), mark_(script.scratch_top_) {}
    ~Scope() { script_.scratch_top_ = mark_; }

   private:
    Script& script_;
    const size_t mark_;
  };

  // `gpu` must outlive the launch.
  Script(Gpu& gpu, bool allows_tf32) : gpu_(gpu), allows_tf32_(allows_tf32) {}

  void Fail(const absl::Status& error) { status_.Update(error); }

  View Scratch(DType dtype, const Shape& shape);
  // A tensor that stays on the device as long as the launch.
  View Table(const absl::StatusOr<Tensor>& tensor);
  // The step's fault, for indices into an axis of `size`, which is above 0.
  View Fault(int64_t size);

  const DeviceInfo& device() const;
  KernelWriter NewKernel() const;
  void Run(KernelWriter kernel);

  // Adds the driver's routine, unless it has none. Sets the spec's arithmetic
  // from the operands, of which those that are not used have no place. One that
  // fails to start is declined from then on, so a new plan goes without it.
  bool TryRoutine(ProductSpec spec, std::span<const View> operands);
  bool TryRoutine(ConvolutionSpec spec, std::span<const View> operands);
  bool TryRoutine(AttentionSpec spec, std::span<const View> operands);

  absl::StatusOr<Launch> Finish() &&;

 private:
  // A kernel's launch, or else a routine with its workspace last.
  struct Command {
    std::vector<Place> places;
    const Function* function = nullptr;
    uint32_t groups = 0;
    std::vector<int32_t> numbers;
    std::shared_ptr<const Routine> routine;
    RoutineSpec spec;
  };
  using Tables = std::vector<std::shared_ptr<const Resident>>;

  static absl::Status Enqueue(Gpu& gpu, const Command& command,
                              const Tables& tables, const RunArgs& run);
  template <typename Spec>
  bool Try(Spec spec, std::span<const View> operands);
  Place TakeScratch(size_t bytes);

  Gpu& gpu_;
  const bool allows_tf32_;
  absl::Status status_;
  std::vector<Command> commands_;
  Tables tables_;
  size_t scratch_top_ = 0;
  Launch launch_;
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_KERNELS_SCRIPT_H_
