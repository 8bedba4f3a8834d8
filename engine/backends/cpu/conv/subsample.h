// Convolutions whose window is one pixel. Thread-safe.

#ifndef ENGINE_BACKENDS_CPU_CONV_SUBSAMPLE_H_
#define ENGINE_BACKENDS_CPU_CONV_SUBSAMPLE_H_

#include "engine/backends/backend.h"

namespace inferry::cpu {

// Whether each output pixel is made from one input pixel.
bool IsPointwise(const Window& window);

// Gives `conv` only the pixels that a strided pointwise window reads, so that
// it need know no stride.
absl::StatusOr<Launch> WithSubsampledInput(Launch conv, const BindArgs& args);

}  // namespace inferry::cpu

#endif  // ENGINE_BACKENDS_CPU_CONV_SUBSAMPLE_H_
