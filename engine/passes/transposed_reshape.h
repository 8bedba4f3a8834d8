// Swapping a transposition with the reshape that follows it. Thread-safe.

#ifndef ENGINE_PASSES_TRANSPOSED_RESHAPE_H_
#define ENGINE_PASSES_TRANSPOSED_RESHAPE_H_

#include <optional>

#include "engine/graph/op.h"

namespace inferry {

// Transpose by `before`, reshape to `dims`, then transpose by `after`.
struct SwappedReshape {
  Axes before;
  Dims dims;
  Axes after;
};

// Equals transposing `source` by `order` and reshaping that to `target`.
//
// If the axes that the reshape joins are neighbours in the source, `before`
// moves no data. Otherwise the result is the one whose `after` undoes
// `next_order`, where that is given and possible.
std::optional<SwappedReshape> SwapReshape(const Dims& source, const Axes& order,
                                          const Dims& target,
                                          const Axes& next_order);

}  // namespace inferry

#endif  // ENGINE_PASSES_TRANSPOSED_RESHAPE_H_
