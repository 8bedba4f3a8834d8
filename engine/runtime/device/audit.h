// Compares a GPU's first run of a segment with the CPU, step by step.

#ifndef ENGINE_RUNTIME_DEVICE_AUDIT_H_
#define ENGINE_RUNTIME_DEVICE_AUDIT_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/runtime/context.h"
#include "engine/runtime/plan.h"
#include "engine/runtime/program.h"

namespace inferry {

// Runs `plan`, which is that of `segment`, and returns its exports. DataLoss,
// naming the first step that differs, unless
//   - each step, given the device's own operands, agrees with the CPU closely;
//   - the exports agree loosely with the CPU's own run of all the steps; and
//   - an ordinary run, which may be a recording, repeats them.
// Once that has held with no step empty, or a few times, the segment awaits no
// audit.
// Thread-safe.
absl::StatusOr<std::vector<Tensor>> RunAudited(const Segment& segment,
                                               const Plan& plan,
                                               std::span<const Tensor> imports,
                                               SymbolValues& symbols,
                                               const Context& context);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_DEVICE_AUDIT_H_
