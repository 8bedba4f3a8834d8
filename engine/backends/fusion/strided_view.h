// Reading a tensor through movements, without making them. Thread-safe.

#ifndef ENGINE_BACKENDS_FUSION_STRIDED_VIEW_H_
#define ENGINE_BACKENDS_FUSION_STRIDED_VIEW_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/backends/backend.h"

namespace inferry {

// Where the elements of a tensor lie within another, counted in elements.
struct StridedView {
  static StridedView Dense(const Dims& dims);

  // The view after a Transpose, a Slice, a Broadcast, or a Reshape that only
  // splits axes.
  std::optional<StridedView> After(const Op& op) const;

  Dims dims;
  Dims strides;
  Dim offset;
};

// The longest chain of nodes before `value` that only the next one needs, and
// that leaves a view which `suits`. Each is a movement, or else one that
// `passes`, which must keep its first operand's shape.
std::vector<const Node*> MovementsBefore(
    const FusionSite& site, Value value,
    absl::FunctionRef<bool(const Node&)> passes,
    absl::FunctionRef<bool(const StridedView&)> suits);

// Such a chain of movements alone, with any view. It does not start with a
// Reshape, which is free as it is.
std::vector<const Node*> MovementsTo(const FusionSite& site, Value value);

// The view of a tensor of `shape` after such a chain, with every size constant.
absl::StatusOr<StridedView> ViewThrough(const Shape& shape,
                                        std::span<const BindArgs> chain);

}  // namespace inferry

#endif  // ENGINE_BACKENDS_FUSION_STRIDED_VIEW_H_
