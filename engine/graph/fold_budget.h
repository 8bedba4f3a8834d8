// Bounds what constant folding may cost, so that a small file cannot ask for
// vast constants. What is not folded is computed in each run, within that run's
// limit on memory.

#ifndef ENGINE_GRAPH_FOLD_BUDGET_H_
#define ENGINE_GRAPH_FOLD_BUDGET_H_

#include <cstdint>
#include <span>
#include <unordered_set>

#include "engine/graph/op.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// While one lives, every Builder of its thread draws on it, subgraphs' too.
// Without one, only each single fold is bounded.
class FoldBudget {
 public:
  // Folds may make this many elements, and so many more for each element of
  // the weights that they read.
  static constexpr int64_t kFreeElements = int64_t{1} << 26;
  static constexpr int64_t kElementsPerWeight = 16;

  FoldBudget();
  // For a graph of which only the sizes matter: folds no weights.
  struct SizesOnly {};
  explicit FoldBudget(SizesOnly);
  FoldBudget(const FoldBudget&) = delete;
  FoldBudget& operator=(const FoldBudget&) = delete;
  ~FoldBudget();

  // Whether to compute `results` now. If so, they are paid for.
  static bool Admit(const Op& op, std::span<const Tensor> operands,
                    std::span<const Type> results);
  // Marks what a fold made, which unlike weights earns nothing.
  static void Record(std::span<const Tensor> folded);

 private:
  FoldBudget* const outer_;
  const bool folds_weights_ = true;
  int64_t elements_left_ = kFreeElements;
  std::unordered_set<const void*> seen_;
};

}  // namespace inferry

#endif  // ENGINE_GRAPH_FOLD_BUDGET_H_
