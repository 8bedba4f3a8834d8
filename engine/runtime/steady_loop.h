// A loop whose turns all run one plan on the same small tensors, as a recurrent
// layer's do. Their set-up would take longer than their work, so it is done
// once.

#ifndef ENGINE_RUNTIME_STEADY_LOOP_H_
#define ENGINE_RUNTIME_STEADY_LOOP_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/runtime/program.h"

namespace inferry {

// Whether the Loop `step` may be one: its body is one segment on the host, it
// never ends early, and what it carries in `arguments` is small.
bool MayBeSteady(const Step& step, std::span<const Tensor> arguments);

// Thread-compatible.
struct SteadyLoop {
  // False if a turn changes a shape, or hands on a tensor that it did not make.
  bool IsSteady() const;
  // Of what `turns` collect.
  size_t CollectedBytes(int64_t turns) const;
  // Gives the loop's results. `turn` runs the body on `arguments`, and writes
  // over `outputs`.
  absl::StatusOr<std::vector<Tensor>> Run(
      int64_t turns, absl::FunctionRef<absl::Status()> turn);

  const op::Loop& loop;
  // The body's. Nobody else holds the first argument, or the carried ones.
  std::vector<Tensor> arguments;
  std::vector<Tensor> outputs;
};

// `arguments` as a SteadyLoop needs them.
absl::StatusOr<std::vector<Tensor>> WithOwnState(
    const op::Loop& loop, std::span<const Tensor> arguments);

}  // namespace inferry

#endif  // ENGINE_RUNTIME_STEADY_LOOP_H_
