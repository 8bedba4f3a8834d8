// How MPNet and ModernBERT tell attention where tokens are. Errors stick to the
// builder.

#ifndef ENGINE_IMPORT_HUB_RELATIVE_POSITIONS_H_
#define ENGINE_IMPORT_HUB_RELATIVE_POSITIONS_H_

#include <cstdint>

#include "engine/graph/builder.h"
#include "engine/model/json.h"

namespace inferry {

// op::Attention's bias, from MPNet's table [buckets, heads].
Value BiasByDistance(Builder& b, Value by_bucket);

// How far a ModernBERT layer looks, and the base of its rotations.
struct RotaryLayer {
  int64_t reach = kMaxElements;
  double base = 0;
};
absl::StatusOr<RotaryLayer> RotaryLayerOf(const Json& config, int64_t layer);

// Turns each head of x[tokens, width] by i64 positions[tokens]. Element i is
// paired with the one half a head further on.
Value Rotate(Builder& b, Value x, Value positions, int64_t heads, double base);

}  // namespace inferry

#endif  // ENGINE_IMPORT_HUB_RELATIVE_POSITIONS_H_
