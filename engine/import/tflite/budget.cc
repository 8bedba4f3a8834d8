#include "engine/import/tflite/budget.h"

#include "engine/backends/reference/evaluate.h"
#include "engine/base/status.h"
#include "engine/graph/infer_types.h"

namespace inferry::tflite_import {
namespace {

constexpr double kFreeElements = 1 << 25;
constexpr double kElementsPerByte = 32;
constexpr int64_t kFreeSteps = 1 << 18;
// Each operand takes at least this much of a file.
constexpr int64_t kBytesPerStep = 4;

struct Balance {
  double elements_left = 0;
  int64_t steps_allowed = 0;
  int64_t steps_spent = 0;
};
thread_local Balance balance;
thread_local int budgets = 0;

// How many operands go into each element of the result.
double TermsOf(const Op& op, std::span<const Tensor> in) {
  if (const auto* pool = std::get_if<op::Pool>(&op))
    return ElementCount(pool->window.size);
  if (IsAnyOf<op::Conv>(op)) return Product(in[1].shape(), 1, in[1].rank());
  if (IsAnyOf<op::MatMul>(op)) return in[0].shape().back();
  if (IsAnyOf<op::Survivors>(op)) return in[1].shape().back();
  if (IsAnyOf<op::NonMaxSuppression>(op))
    return static_cast<double>(in[1].size()) * in[1].shape().back();
  return 1;
}

}  // namespace

Budget::Budget(size_t file_bytes) {
  const auto bytes = static_cast<int64_t>(file_bytes);
  balance = {kFreeElements + kElementsPerByte * bytes,
             kFreeSteps + bytes / kBytesPerStep};
  ++budgets;
}

Budget::~Budget() { --budgets; }

absl::Status Budget::SpendElements(double count) {
  balance.elements_left -= count;
  if (balance.elements_left >= 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "its constants grow far beyond the size of the file");
}

absl::Status Budget::SpendSteps(int64_t count) {
  balance.steps_spent += count;
  if (balance.steps_spent <= balance.steps_allowed) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "its graph grows far beyond the size of the file");
}

int64_t Budget::steps_spent() { return balance.steps_spent; }

absl::StatusOr<std::vector<Tensor>> Budget::Evaluate(
    const Op& op, std::span<const Tensor> inputs) {
  // A reshape shares its operand's memory. Deferred folds come after the
  // import, and FoldBudget has bounded those.
  if (budgets == 0 || IsAnyOf<op::Reshape>(op))
    return reference::Evaluate(op, inputs);
  std::vector<Type> types;
  double read = 0;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), ToDims(input.shape())});
    read += input.size();
  }
  ASSIGN_OR_RETURN(const std::vector<Type> results, InferTypes(op, types));
  const Dim size = results.empty() ? 0 : Product(results[0].dims);
  const double written = size.is_constant() ? size.value() : 1;
  RETURN_IF_ERROR(SpendElements(std::max(read, written * TermsOf(op, inputs))));
  return reference::Evaluate(op, inputs);
}

}  // namespace inferry::tflite_import
