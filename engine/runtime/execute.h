// One run of a program: each segment is planned once its sizes are known.

#ifndef ENGINE_RUNTIME_EXECUTE_H_
#define ENGINE_RUNTIME_EXECUTE_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/context.h"
#include "engine/runtime/plan_cache.h"
#include "engine/runtime/program.h"

namespace inferry {

// `inputs` must fit the program's types, or be levels where it accepts them.
// Adds each step to `timings` unless that is null. Thread-safe.
absl::StatusOr<std::vector<Tensor>> Execute(const Program& program,
                                            std::span<const Tensor> inputs,
                                            const Context& context,
                                            PlanCache& plans, int width,
                                            std::vector<StepTiming>* timings);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_EXECUTE_H_
