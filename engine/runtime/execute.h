// One run of a program: each segment is planned once its sizes are known.

#ifndef ENGINE_RUNTIME_EXECUTE_H_
#define ENGINE_RUNTIME_EXECUTE_H_

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/context.h"
#include "engine/runtime/plan_cache.h"
#include "engine/runtime/program.h"
#include "engine/tensor/box_filter.h"

namespace inferry {

class ProbeBudget;

// Is given the outputs of a step, of which there is at least one.
using StepHook = std::function<absl::Status(
    const Program& program, const Step& step, std::span<const Tensor> outputs)>;

// Each pointer may be null.
struct ExecuteOptions {
  int width = 0;  // In threads. 0 or less takes the whole pool.
  std::vector<StepTiming>* timings = nullptr;  // Gets each step.
  // With one, steps run one at a time, as Network::Observe describes.
  const StepHook* hook = nullptr;
  ProbeBudget* budget = nullptr;      // May end the run.
  const BoxFilter* filter = nullptr;  // A device may apply it.
};

// `inputs` must fit the program's types, or be records where it accepts them.
// Thread-safe.
absl::StatusOr<std::vector<Tensor>> Execute(const Program& program,
                                            std::span<const Tensor> inputs,
                                            const Context& context,
                                            PlanCache& plans,
                                            const ExecuteOptions& options = {});

}  // namespace inferry

#endif  // ENGINE_RUNTIME_EXECUTE_H_
