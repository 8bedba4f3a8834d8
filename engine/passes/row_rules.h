// For each operation, when it keeps the rows of a batch apart. Thread-safe.

#ifndef ENGINE_PASSES_ROW_RULES_H_
#define ENGINE_PASSES_ROW_RULES_H_

#include <optional>
#include <span>

#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Where the rows lie in a tensor: size `axis` is outer * batch * an inner
// factor, nested in that order. No other size depends on the batch.
struct RowAxis {
  bool operator==(const RowAxis&) const = default;

  int axis = 0;
  Dim outer = 1;
};

struct RowOperand {
  Type type;
  // Empty for a value that all rows share.
  std::optional<RowAxis> rows;
  const Tensor* constant = nullptr;
};

// The product of all sizes that are nested outside the rows.
Dim SizeBeforeRows(const Type& type, const RowAxis& rows);

// a / b, if that is provably whole.
std::optional<Dim> ExactQuotient(const Dim& a, const Dim& b);

// Where the rows lie in the `result` of an operation that involves the batch.
// Empty unless each row is provably computed from its own data alone, and in
// one way for every position and batch size.
std::optional<RowAxis> RowsAfter(const Op& op,
                                 std::span<const RowOperand> operands,
                                 const Type& result, const Dim& batch);

}  // namespace inferry

#endif  // ENGINE_PASSES_ROW_RULES_H_
