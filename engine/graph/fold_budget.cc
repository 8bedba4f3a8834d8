#include "engine/graph/fold_budget.h"

#include <limits>
#include <utility>

namespace inferry {
namespace {

// How far one result may outgrow its operands.
constexpr int64_t kMaxGrowth = int64_t{1} << 22;
// Sizes and axes must be folded whatever came before.
constexpr int64_t kAlwaysFolded = 256;
// Either takes the reference back end about a second.
constexpr double kMaxProducts = 1 << 30;
constexpr double kMaxTaps = 1 << 26;

thread_local FoldBudget* current = nullptr;

// The most elements that the first result can have.
double ElementsOf(const Op& op, std::span<const Tensor> operands,
                  const Type& result) {
  if (const Dim size = Product(result.dims); size.is_constant())
    return static_cast<double>(size.value());
  if (IsAnyOf<op::NonZero>(op))
    return static_cast<double>(operands[0].size() * operands[0].rank());
  if (IsAnyOf<op::NonMaxSuppression>(op))
    return static_cast<double>(3 * operands[1].size());
  return std::numeric_limits<double>::infinity();
}

bool IsSlow(const Op& op, std::span<const Tensor> operands, double elements) {
  if (const auto* pool = std::get_if<op::Pool>(&op))
    return elements * ElementCount(pool->window.size) > kMaxTaps;
  if (IsAnyOf<op::MatMul>(op))
    return elements * operands[0].shape().back() > kMaxProducts;
  if (!IsAnyOf<op::Conv>(op)) return false;
  const Shape& filters = operands[1].shape();
  return elements * Product(filters, 1, filters.size()) > kMaxProducts;
}

}  // namespace

FoldBudget::FoldBudget() : outer_(std::exchange(current, this)) {}

FoldBudget::FoldBudget(SizesOnly /*tag*/)
    : outer_(std::exchange(current, this)), folds_weights_(false) {}

FoldBudget::~FoldBudget() { current = outer_; }

bool FoldBudget::Admit(const Op& op, std::span<const Tensor> operands,
                       std::span<const Type> results) {
  const double elements = ElementsOf(op, operands, results[0]);
  int64_t read = 0;
  for (const Tensor& operand : operands) read += operand.size();
  if (elements > read + kMaxGrowth || IsSlow(op, operands, elements))
    return false;
  if (current == nullptr || elements <= kAlwaysFolded ||
      IsAnyOf<op::Reshape>(op)) {
    return true;
  }
  if (!current->folds_weights_) return false;
  for (const Tensor& operand : operands) {
    if (current->seen_.insert(operand.identity()).second)
      current->elements_left_ += kElementsPerWeight * operand.size();
  }
  const auto cost = static_cast<int64_t>(elements) * std::ssize(results);
  if (cost > current->elements_left_) return false;
  current->elements_left_ -= cost;
  return true;
}

void FoldBudget::Record(std::span<const Tensor> folded) {
  if (current == nullptr) return;
  for (const Tensor& tensor : folded) current->seen_.insert(tensor.identity());
}

}  // namespace inferry
