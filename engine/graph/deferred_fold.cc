#include "engine/graph/deferred_fold.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "engine/tensor/deferred.h"

namespace inferry {
namespace {

// Of all that decides the result beside the operands. Empty unless `op` can be
// deferred.
std::optional<Digest> DigestOf(const Op& op, const Type& result) {
  Hasher hasher;
  hasher.Add(op.index()).Add(result.dtype);
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    hasher.AddList(transpose->order);
  } else if (const auto* concat = std::get_if<op::Concat>(&op)) {
    hasher.Add(concat->axis);
  } else if (const auto* slice = std::get_if<op::Slice>(&op)) {
    if (std::ranges::count(slice->steps, 1) != std::ssize(slice->steps))
      return std::nullopt;
    hasher.AddList(*ConstantShape(slice->starts))
        .AddList(*ConstantShape(slice->sizes));
  } else if (const auto* binary = std::get_if<op::Binary>(&op)) {
    if (binary->kind > BinaryKind::kDiv || !IsFloat(result.dtype))
      return std::nullopt;
    hasher.Add(binary->kind);
  } else if (!IsAnyOf<op::Cast>(op)) {
    return std::nullopt;
  }
  return hasher.Finish();
}

// Changes `op` and `operands` to those that make `part` of the result.
absl::Status NarrowTo(TensorPart part, Op& op, std::vector<Tensor>& operands) {
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    part.axis = transpose->order[part.axis];
  } else if (auto* slice = std::get_if<op::Slice>(&op)) {
    part.begin += std::exchange(slice->starts[part.axis], 0).value();
    slice->sizes[part.axis] = part.count;
  }
  const auto* concat = std::get_if<op::Concat>(&op);
  const bool are_in_turn = concat != nullptr && concat->axis == part.axis;
  std::vector<Tensor> narrowed;
  for (const Tensor& operand : operands) {
    const int64_t size = operand.shape()[part.axis];
    TensorPart own = part;
    if (are_in_turn) {
      own.begin = std::max<int64_t>(part.begin, 0);
      own.count = std::min(part.begin + part.count, size) - own.begin;
      part.begin -= size;
      if (own.count <= 0) continue;
    } else if (size == 1) {
      own = {part.axis, 0, 1};
    }
    ASSIGN_OR_RETURN(narrowed.emplace_back(), ReadPart(operand, own));
  }
  operands = std::move(narrowed);
  return absl::OkStatus();
}

}  // namespace

std::optional<Tensor> DeferFold(const Op& op, std::span<const Tensor> operands,
                                const Type& result, Evaluator evaluator) {
  if (std::ranges::none_of(operands, &Tensor::deferred)) return std::nullopt;
  const std::optional<Digest> digest = DigestOf(op, result);
  if (!digest) return std::nullopt;
  return DeferredData::Derive(
      result.dtype, *ConstantShape(result.dims), *digest, operands,
      [op, all = std::vector(operands.begin(), operands.end()),
       evaluator](TensorPart part) -> absl::StatusOr<Tensor> {
        Op own = op;
        std::vector<Tensor> parts = all;
        RETURN_IF_ERROR(NarrowTo(part, own, parts));
        ASSIGN_OR_RETURN(std::vector<Tensor> made, evaluator(own, parts));
        return std::move(made[0]);
      });
}

}  // namespace inferry
