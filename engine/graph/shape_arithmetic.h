// Follows the elements of small tensors symbolically, which dissolves the shape
// arithmetic that exporters write. Thread-safe.

#ifndef ENGINE_GRAPH_SHAPE_ARITHMETIC_H_
#define ENGINE_GRAPH_SHAPE_ARITHMETIC_H_

#include <optional>
#include <span>

#include "engine/graph/builder.h"

namespace inferry {

// The shape of `type`, if it is fixed and small enough to follow.
std::optional<Shape> SmallShape(const Type& type);

// The elements of a small tensor; unknown where one is not a whole number.
Dims WholeElements(const Tensor& tensor);

// The elements of `op`'s result, of small `shape`, given those of its operands.
// Any may be unknown. Empty if nothing can be said.
Dims ComputeElements(const Op& op, std::span<const Type> operands,
                     std::span<const Dims> elements, const Shape& shape,
                     Evaluator evaluator);

// 1 or 0.
Dim AreEqual(const Dim& a, const Dim& b);

// The elements of `value` like b.KnownElements, but with comparisons of open
// sizes followed too, as formulas that give 1 or 0.
Dims ElementsAsFormulas(const Builder& b, Value value);

}  // namespace inferry

#endif  // ENGINE_GRAPH_SHAPE_ARITHMETIC_H_
