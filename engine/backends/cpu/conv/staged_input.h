// For the rare windows that oneDNN gets wrong or spends unbounded time on, the
// input is first copied into a map, zeros included, that a plain window reads.
// Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CONV_STAGED_INPUT_H_
#define ENGINE_BACKENDS_CPU_CONV_STAGED_INPUT_H_

#include <cstdint>
#include <optional>

#include "engine/graph/window_axis.h"

namespace inferry::cpu {

// The window over the copy; nothing if none is needed. The copy has no more
// pixels than the outputs have taps. `depth` is the channels of one group.
std::optional<WindowAxes> StagedAxes(const WindowAxes& axes, int64_t depth);

// Makes the copy for `staged_axes`, which StagedAxes gave for `axes`.
void StageInput(const WindowAxes& axes, const WindowAxes& staged_axes,
                int64_t channels, const float* x, float* staged);

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_STAGED_INPUT_H_
