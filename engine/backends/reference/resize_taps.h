// What op::Resize means along one axis. Faster kernels apply the same taps, so
// tests/engine/cpu/resize_test.cc works them out by itself. Thread-safe.

#ifndef ENGINE_BACKENDS_REFERENCE_RESIZE_TAPS_H_
#define ENGINE_BACKENDS_REFERENCE_RESIZE_TAPS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/backends/ragged.h"
#include "engine/graph/op.h"

namespace inferry::reference {

struct ResizeTap {
  int64_t index;
  double weight;
};

// For each output position, the input positions that make it.
using ResizeTaps = Ragged<ResizeTap>;

// The weight of a pixel at `distance`: linear, or cubic with coefficient `a`.
double FilterAt(Interpolation interpolation, double distance, double a);

// Both sizes are positive. Fails on a scale that does not give about `to`.
absl::StatusOr<ResizeTaps> TapsForAxis(const op::Resize& op, int64_t from,
                                       int64_t to, std::optional<float> scale);

}  // namespace inferry::reference

#endif  // ENGINE_BACKENDS_REFERENCE_RESIZE_TAPS_H_
