// Layers that slide a window but are no core operation. Feature maps here are
// channels-first. Errors stick to the builder.

#ifndef ENGINE_GRAPH_WINDOWS_H_
#define ENGINE_GRAPH_WINDOWS_H_

#include <cstdint>

#include "engine/graph/builder.h"

namespace inferry {

// x[N, C, ...] by filters[C, O / groups, ...] to [N, O, sizes...], which starts
// window.pad_before into the full result. The bias may be invalid.
Value ConvolveTransposed(Builder& b, Value x, Value filters, Value bias,
                         const Window& window, int64_t groups,
                         const Dims& sizes);

// A convolution by filters[O, C / groups, ...] whose K taps are moved by
// offsets[N, offset_groups * K * axes, ...] and weighted by mask[N,
// offset_groups * K, ...]. The mask and the bias may be invalid.
Value ConvolveDeformed(Builder& b, Value x, Value filters, Value bias,
                       Value offsets, Value mask, const Window& window,
                       int64_t groups, int64_t offset_groups);

// Adds columns[N, C * K, positions] up into a map [N, C, sizes...]. `taps`, if
// given, replaces window.size with sizes that a run may choose.
Value ColumnsToMap(Builder& b, Value columns, const Window& window,
                   const Dims& sizes, Dims taps = {});

// The i64 coordinate on `axis` of each tap at each of `counts` positions, as
// [taps..., counts...] with size 1 where it does not vary.
Value TapCoordinates(Builder& b, const Window& window, const Dims& taps,
                     const Dims& counts, int axis);

}  // namespace inferry

#endif  // ENGINE_GRAPH_WINDOWS_H_
