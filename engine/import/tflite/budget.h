// Keeps the work of an import in proportion to its file. A few bytes can ask
// for huge constants, or call one subgraph a million times.

#ifndef ENGINE_IMPORT_TFLITE_BUDGET_H_
#define ENGINE_IMPORT_TFLITE_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry::tflite_import {

// The static functions draw on the calling thread's Budget, of which there must
// be exactly one, because a Builder's evaluator can carry no state.
class Budget {
 public:
  explicit Budget(size_t file_bytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // For elements of constants, and for operators, operands and the like.
  static absl::Status SpendElements(double count);
  static absl::Status SpendSteps(int64_t count);
  static int64_t steps_spent();

  // An Evaluator that pays for what it folds.
  static absl::StatusOr<std::vector<Tensor>> Evaluate(
      const Op& op, std::span<const Tensor> inputs);
};

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_BUDGET_H_
